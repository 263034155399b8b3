//! The twin: a device that runs every op on a second one too, and compares.
//!
//! A twin is its first device with a [`Witness`]. Tensors live there alone, and its queue, pool and
//! counters see nothing of the checking. Before an op, its inputs are copied into a [`Trial`]; after
//! it, a [`Panel`] of private devices judges what it wrote.

mod attention;
mod bounds;
mod disagreement;
mod exit;
mod factor;
mod fft;
mod judge;
mod legal;
mod nodes;
mod numerics;
mod operands;
mod products;
#[cfg(feature = "io")]
mod replay;
mod rows;
mod sparse_product;
mod summary;
mod sums;
#[cfg(test)]
mod tests;
mod trial;
mod words;

use std::any::Any;
use std::cell::Cell;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use twinsor_backend_cpu::Cpu;
use twinsor_core::backend::Backend;
use twinsor_core::device::{Options, Storage, Witness};
use twinsor_core::op::Op;
use twinsor_core::{RawDevice, Site, lock};

pub use self::disagreement::{Blame, Disagreement};
use self::judge::{Judgement, Panel};
#[cfg(feature = "io")]
pub use self::replay::Replay;
pub use self::summary::{Summary, Tally};
use self::trial::Trial;
use crate::{DeviceInfo, Result};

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
    #[cfg_attr(not(feature = "io"), expect(dead_code, reason = "the builder refuses one"))]
    pub replay_folder: Option<PathBuf>,
}

/// Opens a queue on one of a twin's two devices.
pub type Opener<'a> = &'a dyn Fn(&Options) -> Result<Box<dyn Backend>>;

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
    ) -> Result<RawDevice> {
        let private = |open: Opener<'_>, options: Options| {
            open(&options).map(|backend| RawDevice::new(backend, options))
        };
        let panel = Panel {
            first: private(first, Options { poison: true, ..options.clone() })?,
            second: private(second, Options { memory_limit: None, ..options.clone() })?,
            reference: reference(),
        };
        let (mut info, other) = (panel.first.info().clone(), panel.second.info());
        info.spec = format!("{}+{}", info.spec, other.spec);
        info.name = format!("{}, checked against {}", info.name, other.name);
        let summary = Arc::default();
        if policy.print_at_exit {
            exit::print_at_exit(&info.spec, &summary);
        }
        let twin = Box::new(Self { info, panel, policy, summary });
        Ok(RawDevice::witnessed(first(&options)?, options, Some(twin)))
    }

    /// The witness of `device`, if it is a twin.
    pub fn of(device: &RawDevice) -> Option<&Self> {
        (device.witness()? as &dyn Any).downcast_ref()
    }

    pub fn summary(&self) -> Summary {
        lock(&self.summary).clone()
    }

    /// Gives back the memory that the private devices keep for reuse.
    pub fn release_idle(&self) {
        let Panel { first, second, reference } = &self.panel;
        [first, second, reference].into_iter().for_each(RawDevice::release_idle);
    }

    /// Counts `judgement`, and fails if the program has to stop for it.
    fn conclude(&self, trial: &Trial, mut judgement: Judgement) -> Result<()> {
        let mut summary = lock(&self.summary);
        let tally = summary.tally(&trial.op, Site::current());
        #[cfg(feature = "io")]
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

impl Witness for Twin {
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

fn reference() -> RawDevice {
    RawDevice::new(Box::<Cpu>::default(), Options::default())
}
