//! Saving and restoring a training run. `docs/training.md` states the format.
//!
//! Both directions list the run as named parts, like a module's, so they cannot disagree on a name,
//! and a restore is as strict and as atomic as a load.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use twinsor_core::{Site, bail};

use super::optimizer::Group;
use super::update::ParamState;
use super::{Optimizer, Rule};
use crate::io::{TensorFile, save_safetensors};
use crate::nn::hooks::Migrated;
use crate::nn::parts::{Count, Part, RngState, parts_of};
use crate::nn::{LoadOptions, Module, module, state};
use crate::{Device, Generator, Param, Result, Tensor};

const VERSION_KEY: &str = "twinsor.checkpoint";
const VERSION: &str = "1";

/// All that a training run needs to go on bit for bit, to be saved to one safetensors file or
/// restored from it.
///
/// It holds what changes as the run goes: parameters, buffers, dropout's random numbers, moments,
/// step counts and base rates. The program builds the model, the rules and the schedule anew, and
/// names the same things in the same order. Several models go in as a tuple.
///
/// ```
/// # use twinsor::nn::{Init, Linear, Module};
/// # use twinsor::optim::{AdamW, Checkpoint, Optimizer};
/// # use twinsor::{DType, Device, Generator};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.safetensors");
/// let model = Linear::new(8, 2, &Init::new(DType::F32, &Device::cpu(), 0))?;
/// let mut optimizer = Optimizer::new(model.parameters(), AdamW::new(1e-3))?;
/// let (mut shuffle, mut epoch) = (Generator::new(1), 3);
/// Checkpoint::new(&model)
///     .optimizer(&mut optimizer)
///     .generator(&mut shuffle)
///     .counter(&mut epoch)
///     .save(&path)?;
///
/// epoch = 0;
/// Checkpoint::new(&model)
///     .optimizer(&mut optimizer)
///     .generator(&mut shuffle)
///     .counter(&mut epoch)
///     .restore(&path)?;
/// assert_eq!(epoch, 3);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Checkpoint<'a> {
    model: Vec<(String, Part)>,
    optimizers: Vec<&'a mut Optimizer>,
    generators: Vec<&'a mut Generator>,
    counters: Vec<&'a mut u64>,
}

impl<'a> Checkpoint<'a> {
    /// A checkpoint of `model`.
    pub fn new(model: &(impl Module + ?Sized)) -> Self {
        let model = parts_of(model);
        Self { model, optimizers: Vec::new(), generators: Vec::new(), counters: Vec::new() }
    }

    /// Adds an optimiser, whose parameters are all the model's.
    pub fn optimizer(mut self, optimizer: &'a mut Optimizer) -> Self {
        self.optimizers.push(optimizer);
        self
    }

    /// Adds a generator, such as the one that shuffles the data.
    pub fn generator(mut self, generator: &'a mut Generator) -> Self {
        self.generators.push(generator);
        self
    }

    /// Adds a number of the program's own, such as the epoch.
    pub fn counter(mut self, counter: &'a mut u64) -> Self {
        self.counters.push(counter);
        self
    }

    /// Writes the file atomically: if that fails or is cut short, the old one stays whole.
    ///
    /// # Errors
    /// If an optimiser has a parameter that is not the model's, a tensor has failed, or the file
    /// cannot be written.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let _call = Site::enter("Checkpoint::save");
        let (mut parts, names) = (self.listed(&Numbers::of(self)?), self.parameter_names());
        for (position, optimizer) in self.optimizers.iter().enumerate() {
            for Group { rule, members, .. } in &optimizer.groups {
                for (param, state) in members {
                    let prefix = state_prefix(position, param, &names)?;
                    parts.extend(state.iter().flat_map(|state| state.listed(&prefix, rule)));
                }
            }
        }
        let metadata = BTreeMap::from([(VERSION_KEY.into(), VERSION.into())]);
        save_safetensors(path, state::values(&parts)?, &metadata)
    }

    /// Gives everything the value that the file has for it, on the devices that it is on now. The
    /// model's mode stays as it is.
    ///
    /// # Errors
    /// If the file is no checkpoint, is from a later release, or holds anything more, less or other
    /// than this run. The error names what differs, and nothing has changed.
    #[track_caller]
    pub fn restore(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let _call = Site::enter("Checkpoint::restore");
        let file = open(path.as_ref())?;
        let (numbers, names) = (Numbers::of(self)?, self.parameter_names());
        let (mut parts, mut states) = (self.listed(&numbers), Vec::new());
        let mut file = Migrated::new(&parts, &file, LoadOptions::default())?;
        for (position, optimizer) in self.optimizers.iter().enumerate() {
            file.move_optimizer_state("model.", &format!("optimizers.{position}.state."))?;
            for Group { rule, members, .. } in &optimizer.groups {
                for (param, _) in members {
                    let prefix = state_prefix(position, param, &names)?;
                    let has_stepped = file.contains(&format!("{prefix}.step"));
                    let state = has_stepped.then(|| ParamState::new(param, rule)).transpose()?;
                    parts.extend(state.iter().flat_map(|state| state.listed(&prefix, rule)));
                    states.push(state);
                }
            }
        }
        state::load(&parts, file, LoadOptions::default())?;

        let groups = self.optimizers.iter_mut().flat_map(|optimizer| &mut optimizer.groups);
        for ((_, old), new) in groups.flat_map(|group| &mut group.members).zip(states) {
            *old = new;
        }
        numbers.put_back(self)
    }

    /// Every part but the optimisers' states.
    fn listed(&self, numbers: &Numbers) -> Vec<(String, Part)> {
        let mut parts = parts_of(numbers);
        parts.extend(self.model.iter().map(|(name, part)| {
            let section = if matches!(part, Part::RngState(_)) { "noise" } else { "model" };
            (format!("{section}.{name}"), part.clone())
        }));
        parts
    }

    /// A tied parameter goes by the least of its names, whatever the order of the fields.
    fn parameter_names(&self) -> HashMap<&Param, &str> {
        let mut names = HashMap::<_, &str>::new();
        for (name, part) in &self.model {
            if let Part::Parameter(param) = part {
                names
                    .entry(param)
                    .and_modify(|least| *least = name.as_str().min(least))
                    .or_insert(name);
            }
        }
        names
    }
}

fn open(path: &Path) -> Result<TensorFile> {
    let (file, path) = (TensorFile::open(path)?, path.display());
    match file.metadata().get(VERSION_KEY) {
        Some(version) if version == VERSION => Ok(file),
        Some(version) => bail!(
            Format,
            "{path} is a checkpoint of version {version}, and this release reads version {VERSION}"
        ),
        None => {
            bail!(Format, "{path} is no checkpoint of a run: `Module::load` takes plain weights")
        }
    }
}

fn state_prefix(optimizer: usize, param: &Param, names: &HashMap<&Param, &str>) -> Result<String> {
    let Some(name) = names.get(param) else {
        bail!(Argument, "optimiser {optimizer} has {param:?}, which is not the model's");
    };
    Ok(format!("optimizers.{optimizer}.state.{name}"))
}

impl ParamState {
    fn listed(&self, prefix: &str, rule: &Rule) -> Vec<(String, Part)> {
        let slots =
            rule.slots().iter().zip(&self.slots).chain([&"master"].into_iter().zip(&self.master));
        let slots = slots.map(|(name, slot)| (*name, Part::Buffer(slot.clone())));
        let parts = slots.chain([("step", Part::Count(self.steps.clone()))]);
        parts.map(|(name, part)| (format!("{prefix}.{name}"), part)).collect()
    }
}

/// Cells that stand in for a run's plain numbers.
struct Numbers {
    optimizers: Vec<Progress>,
    generators: Vec<RngState>,
    counters: Vec<Count>,
}

struct Progress {
    steps: Count,
    base_rates: Param,
}

module!(Numbers { optimizers, generators, counters });
module!(Progress { steps, base_rates });

impl Numbers {
    fn of(run: &Checkpoint<'_>) -> Result<Self> {
        let progress = |optimizer: &&mut Optimizer| {
            let rates: Vec<_> = optimizer.groups.iter().map(|group| group.base_rate).collect();
            let rates = Tensor::from_slice(&rates, rates.len(), &Device::cpu())?;
            Ok(Progress { steps: Count::new(optimizer.steps), base_rates: Param::new(rates)? })
        };
        Ok(Self {
            optimizers: run.optimizers.iter().map(progress).collect::<Result<_>>()?,
            generators: run
                .generators
                .iter()
                .map(|source| RngState::new((**source).clone()))
                .collect(),
            counters: run.counters.iter().map(|counter| Count::new(**counter)).collect(),
        })
    }

    fn put_back(&self, run: &mut Checkpoint<'_>) -> Result<()> {
        for (optimizer, Progress { steps, base_rates }) in
            run.optimizers.iter_mut().zip(&self.optimizers)
        {
            optimizer.steps = steps.get();
            for (group, rate) in optimizer.groups.iter_mut().zip(base_rates.get().to_vec()?) {
                group.base_rate = rate;
            }
        }
        for (generator, rng) in run.generators.iter_mut().zip(&self.generators) {
            **generator = rng.with(|source| source.clone());
        }
        for (counter, count) in run.counters.iter_mut().zip(&self.counters) {
            **counter = count.get();
        }
        Ok(())
    }
}
