//! The variants that a tuner has chosen for a device, and the recording of the ops that it should try.

mod file;

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use twinsor_core::device::{Counters, DeviceInfo, Options};
use twinsor_core::{Result, ensure, error, gate, lock, on_threads};
use twinsor_kernels::{Class, Plan, Specimen, Tunable, Variant};

use self::file::{Choices, TuningFile};
use crate::backend::ClBackend;
use crate::queue::Queue;

/// What a file says of a class in which the planner's own choice was the best.
const USUAL: &str = "usual";

/// Where tuning files are unless the user says otherwise. They take long to make, and so are not in the cache.
pub fn usual_folder() -> Option<PathBuf> {
    Some(dirs::data_local_dir()?.join("twinsor").join("tuning"))
}

/// One device's choices.
#[derive(Default)]
pub struct Tuning {
    file: Option<TuningFile>,
    /// Whether there are choices or a recording. If not, an op need not find its class.
    is_active: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    choices: Choices,
    /// What those mean for each class that has been met.
    variants: HashMap<Class, Option<Variant>>,
    recording: Option<BTreeMap<String, Recorded>>,
}

/// A class of ops that ran during a recording.
pub struct Recorded {
    /// Its name.
    pub class: String,
    /// The first of them.
    pub specimen: Specimen,
    /// How many ran.
    pub calls: u64,
}

impl Tuning {
    pub(crate) fn open(info: &DeviceInfo, options: &Options) -> Self {
        let file =
            options.tuning_folder.as_ref().map(|folder| TuningFile::new(folder, info, options));
        let choices = file.as_ref().map(TuningFile::load).unwrap_or_default();
        Self { file, ..Self::of(choices) }
    }

    fn of(choices: Choices) -> Self {
        let is_active = AtomicBool::new(!choices.is_empty());
        Self { file: None, is_active, state: Mutex::new(State { choices, ..State::default() }) }
    }

    pub(crate) fn unsaved(&self) -> Self {
        Self::of(lock(&self.state).choices.clone())
    }

    /// The variant to plan `op` with. A recording takes note of it.
    pub(crate) fn variant_for(&self, op: &impl Tunable) -> Option<Variant> {
        let class = self.is_active.load(Relaxed).then(|| op.class())??;
        let State { choices, variants, recording } = &mut *lock(&self.state);
        if let Some(recording) = recording {
            let name = class.to_string();
            if !recording.contains_key(&name) {
                let first = Recorded { class: name.clone(), specimen: op.specimen()?, calls: 0 };
                recording.insert(name.clone(), first);
            }
            recording.entry(name).and_modify(|recorded| recorded.calls += 1);
        }
        let chosen = |class: &Class| Variant::named(choices.get(&class.to_string())?);
        *variants.entry(class).or_insert_with_key(chosen)
    }

    /// The file that choices are saved in.
    ///
    /// # Errors
    /// If the device has no folder for it.
    pub fn path(&self) -> Result<&Path> {
        let path = self.file.as_ref().map(|file| file.path.as_path());
        path.ok_or_else(|| {
            error!(Argument, "there is no folder for tuning files: set TWINSOR_TUNING_DIR")
        })
    }

    /// Begins to take note of the classes of the ops that run.
    ///
    /// # Errors
    /// If that has begun already.
    pub fn begin_recording(&self) -> Result<()> {
        let mut state = lock(&self.state);
        ensure!(state.recording.is_none(), Argument, "the device already has a tuner");
        state.recording = Some(BTreeMap::new());
        self.is_active.store(true, Relaxed);
        Ok(())
    }

    /// Ends that, and gives the classes in the order of their names.
    pub fn end_recording(&self) -> Vec<Recorded> {
        let mut state = lock(&self.state);
        self.is_active.store(!state.choices.is_empty(), Relaxed);
        state.recording.take().unwrap_or_default().into_values().collect()
    }

    /// Whether `class` has been tuned.
    pub fn has(&self, class: &str) -> bool {
        lock(&self.state).choices.contains_key(class)
    }

    /// Has the ops of `class` take `variant` from now on, or else the planner's own choice, and saves that.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn choose(&self, class: &str, variant: Option<Variant>) -> Result<()> {
        let name = variant.map_or_else(|| USUAL.into(), |variant| variant.to_string());
        let mut state = lock(&self.state);
        self.file.as_ref().map_or(Ok(()), |file| file.add(class, &name))?;
        state.choices.insert(class.into(), name);
        state.variants.clear();
        self.is_active.store(true, Relaxed);
        Ok(())
    }
}

impl ClBackend {
    /// Its choices.
    pub fn tuning(&self) -> &Tuning {
        &self.planner.tuning
    }

    /// Another queue on the same device, on which variants can be tried unseen. Its choices are not saved.
    pub fn for_trials(&self, options: &Options) -> Result<Self> {
        let queue = self.in_driver(|| Queue::new(&self.context))?;
        Ok(Self::new(queue, self.planner.for_trials(), options).with_submission_thread(options))
    }

    /// The variants whose launches for `specimen` differ from the usual ones and from each other's. Their kernels
    /// are built side by side. One that does not build says so when it is run.
    pub fn candidates(&self, specimen: &Specimen) -> Result<Vec<Variant>> {
        let launches = |variant| {
            let mut plan = Plan::varied(self.planner.traits, variant);
            specimen.plan(&mut plan);
            plan.launches
        };
        let (mut known, mut candidates) = (vec![launches(None)], Vec::new());
        for variant in Variant::all().filter(|variant| variant.suits(&self.planner.traits)) {
            let own = launches(Some(variant));
            if !known.contains(&own) {
                known.push(own);
                candidates.push(variant);
            }
        }

        let left = Mutex::new(candidates.iter());
        let build = || loop {
            let Some(&variant) = lock(&left).next() else { return Ok(()) };
            let _inside = gate::enter()?;
            let _ = self.planner.prepare(
                &|plan| specimen.plan(plan),
                0,
                Some(variant),
                &Counters::default(),
            );
        };
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        on_threads(cores.min(candidates.len()), &build).map(|()| candidates)
    }
}
