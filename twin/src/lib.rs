//! The twin: a device that runs every op on a second one too, and compares.
//!
//! **This crate is internal.** It changes with every release; depend on `twinsor` instead.
//!
//! A twin is its first device with an [`OpHook`]. Tensors live there alone, and its queue, pool and
//! counters see nothing of the checking. Before an op, its inputs are copied into a `Trial`; after
//! it, a `Panel` of private devices judges what it wrote.

mod attention;
mod bounds;
mod disagreement;
mod exit;
mod factor;
mod fft;
pub mod host;
mod indexing;
mod interval;
mod judge;
mod map_reduce;
mod nodes;
mod products;
mod quantized;
#[cfg(feature = "replay")]
mod replay;
mod rows;
mod rules;
mod sparse_product;
mod summary;
mod sums;
pub mod tolerance;
mod trial;
mod words;

use std::any::Any;
use std::cell::Cell;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use twinsor_core::backend::Backend;
use twinsor_core::device::{DeviceInfo, OpHook, Options, Storage};
use twinsor_core::op::Op;
use twinsor_core::{RawDevice, Result, Site, lock};

pub use self::disagreement::{Blame, Disagreement};
use self::judge::{Judgement, Panel};
#[cfg(feature = "replay")]
pub use self::replay::{Recording, ReplayFile};
pub use self::summary::{Summary, Tally};
use self::trial::Trial;

thread_local! {
    /// Whether this thread is inside an op, whose composition needs no checks of its own.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// What a twin does about a disagreement.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Whether it is only counted.
    pub carry_on: bool,
    /// Whether the summary is printed as the process ends.
    pub print_at_exit: bool,
    /// Where the first one of each tally is saved.
    pub replay_folder: Option<PathBuf>,
}

/// Opens a queue on one of a twin's two devices.
pub type Opener<'a> = &'a dyn Fn(&Options) -> Result<Box<dyn Backend>>;

/// What a twin needs of the crates that stand beside it or above it.
#[derive(Clone, Copy)]
pub struct Services {
    /// Opens a private device of the reference backend.
    pub reference: fn() -> RawDevice,
    /// Writes a replay file.
    #[cfg(feature = "replay")]
    pub save: fn(&std::path::Path, ReplayFile) -> Result<()>,
}

/// What checks a device's ops.
pub struct Twin {
    info: DeviceInfo,
    panel: Panel,
    policy: Policy,
    summary: Arc<Mutex<Summary>>,
}

impl Twin {
    /// A device on `first` whose ops are checked against `second`.
    pub fn open(
        [first, second]: [Opener<'_>; 2],
        options: Options,
        policy: Policy,
        services: Services,
    ) -> Result<RawDevice> {
        let private = |open: Opener<'_>, options: Options| {
            open(&options).map(|backend| RawDevice::new(backend, options))
        };
        let panel = Panel {
            first: private(first, Options { poison: true, ..options.clone() })?,
            second: private(second, Options { memory_limit: None, ..options.clone() })?,
            reference: (services.reference)(),
            services,
        };
        let (mut info, other) = (panel.first.info().clone(), panel.second.info());
        info.spec = format!("{}+{}", info.spec, other.spec);
        info.name = format!("{}, checked against {}", info.name, other.name);
        let summary = Arc::default();
        if policy.print_at_exit {
            exit::print_at_exit(&info.spec, &summary);
        }
        let twin = Box::new(Self { info, panel, policy, summary });
        Ok(RawDevice::hooked(first(&options)?, options, Some(twin)))
    }

    /// The op hook of `device`, if it is a twin.
    pub fn of(device: &RawDevice) -> Option<&Self> {
        (device.hook()? as &dyn Any).downcast_ref()
    }

    /// What it has checked so far.
    pub fn summary(&self) -> Summary {
        lock(&self.summary).clone()
    }

    /// Gives back the memory that the private devices keep for reuse.
    pub fn release_idle(&self) {
        let Panel { first, second, reference, .. } = &self.panel;
        [first, second, reference].into_iter().for_each(RawDevice::release_idle);
    }

    /// Counts `judgement`, and fails if the program has to stop for it.
    fn conclude(&self, trial: &Trial, mut judgement: Judgement) -> Result<()> {
        let mut summary = lock(&self.summary);
        let tally = summary.tally(&trial.op, Site::current());
        #[cfg(feature = "replay")]
        if let (Some(folder), 0) = (&self.policy.replay_folder, tally.disagreements) {
            judgement.disagreement = judgement.disagreement.map(|found| found.saved_in(folder));
        }
        tally.count(&judgement);
        match judgement.disagreement.take() {
            Some(disagreement) if !self.policy.carry_on => Err(disagreement.to_error()),
            _ => Ok(()),
        }
    }
}

impl OpHook for Twin {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn watch(
        &self,
        op: &Op,
        storages: &[Arc<Storage>],
        backend: &dyn Backend,
        enqueue: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        if INSIDE.replace(true) {
            return enqueue();
        }
        let _inside = Inside;
        let (trial, starts) = Trial::capture(op, storages, backend)?;
        enqueue()?;
        let check = || {
            let answers = trial.answers(storages, &starts, backend)?;
            self.conclude(&trial, self.panel.judge(&trial, answers, Site::current())?)
        };
        // A write that fails leaves its tensor as it was.
        check().or_else(|error| trial.restore(storages, &starts, backend).and(Err(error)))
    }
}

/// Ends the thread's stay inside an op, even by a panic.
struct Inside;

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(false);
    }
}
