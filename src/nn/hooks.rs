//! Hooks for a module whose files hold something other than exactly its parts.
//!
//! Invariant: a hook edits a view of what is being loaded, and never the module, so a load that
//! fails still changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use super::parts::Part;
use super::state::{LoadOptions, Source, converted};
use crate::{DType, Device, Param, Result, Tensor};

/// Adjusts what a module loads and saves, as PyTorch's state dict hooks do. A module shows one to
/// [`Visitor::hook`](super::Visitor::hook). Names are the module's own, wherever it is nested.
///
/// ```
/// # use std::collections::BTreeMap;
/// # use twinsor::nn::{LoadOptions, Module, StateHook, StoredState, Visitor};
/// # use twinsor::{Device, Param, Result, Tensor};
/// struct Scale(Param);
/// struct OldName;
///
/// impl Module for Scale {
///     fn visit(&self, visitor: &mut Visitor) {
///         visitor.hook(OldName).part("weight", &self.0);
///     }
/// }
///
/// impl StateHook for OldName {
///     fn before_load(&self, stored: &mut StoredState<'_, '_>) -> Result<()> {
///         stored.rename("gamma", "weight");
///         Ok(())
///     }
/// }
///
/// let scale = Scale(Param::new(Tensor::new(1.0f32, &Device::cpu())?)?);
/// let old = BTreeMap::from([("gamma".into(), Tensor::new(2.0f32, &Device::cpu())?)]);
/// scale.load_state_dict(&old, LoadOptions::default())?;
/// assert_eq!(scale.0.get().to_scalar::<f32>()?, 2.0);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "register_load_state_dict_pre_hook")]
pub trait StateHook: Send + Sync {
    /// Edits the tensors of a state dict, a file or a checkpoint before they are matched with the
    /// module's parts. Hooks run in the order in which they are shown.
    ///
    /// # Errors
    /// An error fails the load.
    fn before_load(&self, stored: &mut StoredState<'_, '_>) -> Result<()>;

    /// Tensors that join the state dict, unless a part has their name. Checkpoints leave them out.
    fn extra_state(&self) -> BTreeMap<String, Tensor> {
        BTreeMap::new()
    }

    /// Edits the state dict that `Module::save` writes, if the module is not a part of another.
    fn before_save(&self, _state: &mut BTreeMap<String, Tensor>) {}

    /// The parts that [`Module::to_dtype`](super::Module::to_dtype) narrows no further than to f32.
    fn kept_in_f32(&self) -> Vec<Param> {
        Vec::new()
    }
}

/// A hook among a module's parts, where its name is the module's.
#[derive(Clone)]
pub(crate) struct Hook {
    pub hook: Arc<dyn StateHook>,
    /// Whether the module is not a part of another.
    pub is_root: bool,
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hook")
    }
}

/// Each hook, with what stands before the names of its module's parts.
pub(super) fn hooks(parts: &[(String, Part)]) -> impl Iterator<Item = (String, &Hook)> {
    parts.iter().filter_map(|(name, part)| {
        let Part::Hook(hook) = part else { return None };
        let dot = if name.is_empty() || name.ends_with('.') { "" } else { "." };
        Some((format!("{name}{dot}"), hook))
    })
}

/// The tensors of a [`Source`], as the hooks have left them.
pub(crate) struct Migrated<'a> {
    source: &'a dyn Source,
    entries: BTreeMap<String, Entry<'a>>,
    /// The old name of each tensor that was renamed or split, with its new ones.
    moves: Vec<(String, Vec<String>)>,
    /// The names that were given new values.
    inserted: BTreeSet<String>,
    on_success: Vec<Box<dyn FnOnce()>>,
}

#[derive(Clone)]
enum Entry<'a> {
    /// A tensor of the source that has not been read: its name there, its shape and its dtype.
    Unread(&'a str, &'a [usize], Option<DType>),
    Given(Tensor),
}

impl Entry<'_> {
    fn form(&self) -> (&[usize], Option<DType>) {
        match self {
            Self::Unread(_, shape, dtype) => (shape, *dtype),
            Self::Given(tensor) => (tensor.shape(), Some(tensor.dtype())),
        }
    }
}

impl<'a> Migrated<'a> {
    /// Runs the hooks among `parts`.
    pub fn new(
        parts: &[(String, Part)],
        source: &'a dyn Source,
        options: LoadOptions<'_>,
    ) -> Result<Self> {
        let entries = source.listing().into_iter();
        let entries =
            entries.map(|(name, (shape, dtype))| (name.into(), Entry::Unread(name, shape, dtype)));
        let (moves, inserted, on_success) = Default::default();
        let mut all = Self { source, entries: entries.collect(), moves, inserted, on_success };
        if hooks(parts).next().is_some() {
            let values = parts.iter().filter(|(_, part)| part.form().is_some());
            let claimed = &values.map(|(name, _)| options.stored_name(name)).collect();
            for (scope, &Hook { ref hook, is_root }) in hooks(parts) {
                hook.before_load(&mut StoredState {
                    all: &mut all,
                    scope,
                    is_root,
                    options,
                    claimed,
                })?;
            }
        }
        Ok(all)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// Has an optimiser's state follow the parameters that moved. The state of `{model}NAME` is
    /// `{state}NAME.SLOT`, where a slot is a scalar or has the parameter's shape.
    #[cfg(feature = "io")]
    pub fn move_optimizer_state(&mut self, model: &str, state: &str) -> Result<()> {
        for (old, new) in self.moves.clone() {
            let state_of =
                |name: &String| format!("{state}{}.", name.strip_prefix(model).unwrap_or(name));
            for slot in self.names_after(&state_of(&old)) {
                let slots: Vec<_> = new.iter().map(|name| state_of(name) + &slot).collect();
                self.split(&(state_of(&old) + &slot), &slots)?;
            }
            // The master copy of a 16-bit parameter would undo a new value at the next step.
            for name in new.iter().filter(|&name| self.inserted.contains(name)) {
                let master = state_of(name) + "master";
                if let (true, Some(value)) = (self.contains(&master), self.entries.get(name)) {
                    self.entries.insert(master, value.clone());
                }
            }
        }
        Ok(())
    }

    /// Tells the hooks that the load has succeeded.
    pub(super) fn finish(self) {
        self.on_success.into_iter().for_each(|work| work());
    }

    /// The rest of each name that begins with `prefix`.
    fn names_after(&self, prefix: &str) -> Vec<String> {
        let later = self.entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        later.map_while(|(name, _)| Some(name.strip_prefix(prefix)?.into())).collect()
    }

    fn get(&self, name: &str) -> Result<Option<Tensor>> {
        let Some(entry) = self.entries.get(name) else { return Ok(None) };
        // If Twinsor lacks the dtype, the source says so.
        self.fetch(name, entry.form().1.unwrap_or(DType::F32), &Device::cpu()).map(Some)
    }

    /// Whether `old` is there, and moving it to `new` would replace nothing.
    fn can_move(&self, old: &str, new: &[String]) -> bool {
        self.contains(old) && !new.is_empty() && !new.iter().any(|name| self.contains(name))
    }

    /// Says whether it did. Each piece of a scalar is the whole of it.
    fn split(&mut self, old: &str, new: &[String]) -> Result<bool> {
        let can_move = self.can_move(old, new);
        let Some(whole) = can_move.then(|| self.get(old)).transpose()?.flatten() else {
            return Ok(false);
        };
        let pieces = match whole.shape().first() {
            None => vec![whole; new.len()],
            Some(rows) if rows.is_multiple_of(new.len()) => whole.chunk(new.len(), 0)?,
            Some(_) => return Ok(false),
        };
        self.entries.remove(old);
        self.entries.extend(new.iter().cloned().zip(pieces.into_iter().map(Entry::Given)));
        Ok(true)
    }
}

impl Source for Migrated<'_> {
    fn listing(&self) -> BTreeMap<&str, (&[usize], Option<DType>)> {
        self.entries.iter().map(|(name, entry)| (name.as_str(), entry.form())).collect()
    }

    fn fetch(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        match &self.entries[name] {
            Entry::Unread(name, ..) => self.source.fetch(name, dtype, device),
            Entry::Given(tensor) => converted(tensor, dtype, device),
        }
    }
}

/// The tensors that are about to be loaded, as one module's [`StateHook`] sees them.
pub struct StoredState<'a, 'source> {
    all: &'a mut Migrated<'source>,
    scope: String,
    is_root: bool,
    options: LoadOptions<'a>,
    /// The stored names of all parts, those of other modules too.
    claimed: &'a BTreeSet<String>,
}

impl StoredState<'_, '_> {
    /// Whether the load is of this module, and not of one that it is a part of.
    pub fn is_root(&self) -> bool {
        self.is_root
    }

    /// Whether a tensor has that name.
    pub fn contains(&self, name: &str) -> bool {
        self.all.contains(&self.stored_name(name))
    }

    /// The names that no part would take.
    pub fn unexpected(&self) -> Vec<String> {
        let prefix = format!("{}{}", self.options.prefix, self.scope);
        let mut names = self.all.names_after(&prefix);
        names.retain(|name| !self.claimed.contains(&format!("{prefix}{name}")));
        names
    }

    /// The tensor of that name, on the CPU and in the dtype that it is stored in.
    ///
    /// # Errors
    /// If it is there, but cannot be read.
    pub fn get(&self, name: &str) -> Result<Option<Tensor>> {
        self.all.get(&self.stored_name(name))
    }

    /// Adds a tensor, or replaces one.
    pub fn insert(&mut self, name: &str, tensor: Tensor) {
        let name = self.stored_name(name);
        self.all.inserted.insert(name.clone());
        self.all.entries.insert(name, Entry::Given(tensor));
    }

    /// Has the load pass over a tensor, without reading it.
    pub fn remove(&mut self, name: &str) {
        self.all.entries.remove(&self.stored_name(name));
    }

    /// Gives a tensor another name, if it is there and that name is free. In a checkpoint, its
    /// optimiser state goes with it.
    pub fn rename(&mut self, old: &str, new: &str) {
        let (old, new) = (self.stored_name(old), vec![self.stored_name(new)]);
        if self.all.can_move(&old, &new)
            && let Some(entry) = self.all.entries.remove(&old)
        {
            self.all.entries.insert(new[0].clone(), entry);
            self.all.moves.push((old, new));
        }
    }

    /// [`rename`](Self::rename) to several names, which share the first axis equally if they can.
    ///
    /// # Errors
    /// As for [`get`](Self::get).
    pub fn split(&mut self, old: &str, new: &[&str]) -> Result<()> {
        let new: Vec<_> = new.iter().map(|name| self.stored_name(name)).collect();
        let old = self.stored_name(old);
        if self.all.split(&old, &new)? {
            self.all.moves.push((old, new));
        }
        Ok(())
    }

    /// Runs `work` once all parts have their new values, and never if the load fails.
    pub fn on_success(&mut self, work: impl FnOnce() + 'static) {
        self.all.on_success.push(Box::new(work));
    }

    fn stored_name(&self, name: &str) -> String {
        self.options.stored_name(&format!("{}{name}", self.scope))
    }
}

impl fmt::Debug for StoredState<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredState").field("scope", &self.scope).finish_non_exhaustive()
    }
}
