//! What a module comes down to: a flat list of named cells.
//!
//! Every cell is shared and changes through `&self`, so whatever is done to a module is done to its
//! list, without the module's type.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use twinsor_core::{Site, lock};

use super::Module;
pub(crate) use super::count::Count;
use crate::autograd::taped;
use crate::deep_copy::clone_cell;
use crate::{Generator, Param, Result, Tensor};

/// One cell of a module.
#[derive(Clone, Debug)]
pub(crate) enum Part {
    Parameter(Param),
    Buffer(Param),
    Mode(Mode),
    Count(Count),
    RngState(RngState),
    Hook(super::hooks::Hook),
    /// Stands before the layer's own parts, so that an adapter can be added to it by name.
    Linear(super::Linear),
}

impl Part {
    /// What tells the part's cell from all others.
    pub(super) fn address(&self) -> Option<u64> {
        match self {
            Self::Parameter(param) | Self::Buffer(param) => Some(param.address()),
            Self::Mode(mode) => Some(mode.0.address()),
            Self::RngState(rng) => Some(rng.address()),
            Self::Count(_) | Self::Hook(_) | Self::Linear(_) => None,
        }
    }
}

/// Collects the parts of a [`Module`] under their dotted names.
#[derive(Debug)]
pub struct Visitor {
    path: String,
    /// How many modules the present one is within.
    depth: usize,
    parts: Vec<(String, Part)>,
}

impl Visitor {
    /// Adds the parts of `module` under `name`. An empty name adds nothing to theirs.
    pub fn part(&mut self, name: &str, module: &(impl Module + ?Sized)) -> &mut Self {
        let outer = self.path.len();
        if outer > 0 && !name.is_empty() {
            self.path.push('.');
        }
        // This is how `stringify!` spells a field that is named after a keyword.
        self.path.push_str(name.trim_start_matches("r#"));
        self.depth += 1;
        module.visit(self);
        self.depth -= 1;
        self.path.truncate(outer);
        self
    }

    /// Adds a hook into the loading and saving of the module that is being visited.
    pub fn hook(&mut self, hook: impl super::StateHook + 'static) -> &mut Self {
        let hook = super::hooks::Hook { hook: Arc::new(hook), is_root: self.depth == 0 };
        self.push(Part::Hook(hook));
        self
    }

    pub(super) fn push(&mut self, part: Part) {
        self.parts.push((self.path.clone(), part));
    }
}

/// The rest of `name`, if that is `scope` or the name of something in it.
pub(super) fn within<'a>(name: &'a str, scope: &str) -> Option<&'a str> {
    let rest = name.strip_prefix(scope)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}

/// Some of a module's parts, from [`Module::submodule`]. It shares their cells.
#[derive(Clone, Debug)]
pub struct Submodule(pub(super) Vec<(String, Part)>);

impl Module for Submodule {
    fn visit(&self, visitor: &mut Visitor) {
        struct Cell<'a>(&'a Part);

        impl Module for Cell<'_> {
            fn visit(&self, visitor: &mut Visitor) {
                visitor.push(self.0.clone());
            }
        }

        for (name, part) in &self.0 {
            visitor.part(name, &Cell(part));
        }
    }
}

pub(crate) fn parts_of(module: &(impl Module + ?Sized)) -> Vec<(String, Part)> {
    let mut visitor = Visitor { path: String::new(), depth: 0, parts: Vec::new() };
    module.visit(&mut visitor);
    visitor.parts
}

macro_rules! cells {
    ($($type:ty: |$cell:ident| $part:expr;)*) => {$(
        impl Module for $type {
            fn visit(&self, visitor: &mut Visitor) {
                let $cell = self.clone();
                visitor.push($part);
            }
        }
    )*};
}

cells! {
    Param: |param| Part::Parameter(param);
    Buffer: |buffer| Part::Buffer(buffer.0);
    Mode: |mode| Part::Mode(mode);
    Count: |count| Part::Count(count);
    RngState: |rng| Part::RngState(rng);
}

/// A [`Param`] that is saved, loaded and moved with its module, but not trained: a running mean,
/// say.
#[derive(Clone, Debug)]
pub struct Buffer(Param);

impl Buffer {
    /// A buffer that starts as `tensor`.
    ///
    /// # Errors
    /// If the tensor has failed.
    #[track_caller]
    pub fn new(tensor: Tensor) -> Result<Self> {
        let _call = Site::enter("Buffer::new");
        Param::new(tensor).map(Self)
    }
}

impl Deref for Buffer {
    type Target = Param;

    fn deref(&self) -> &Param {
        &self.0
    }
}

/// A field for a module that acts differently in training. [`Module::train`] and [`Module::eval`]
/// set it, and it starts in eval mode.
#[derive(Clone, Debug, Default)]
pub struct Mode(Shared<bool>);

impl Mode {
    /// Whether the module is in training mode.
    pub fn is_training(&self) -> bool {
        taped(self.0.address(), || self.0.with(|training| *training))
    }

    pub(super) fn set(&self, training: bool) {
        self.0.with(|own| *own = training);
    }
}

/// A layer's own random numbers. PyTorch's modules have none, so they are part of a checkpoint but
/// not of a state dict.
pub(crate) type RngState = Shared<Generator>;

/// A cell for any state of a module's own, such as a cache. The module's clones share it, and a
/// [deep copy](Module::deep_copy) has its own. It is not saved.
#[derive(Debug, Default)]
pub struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    /// A cell that holds `value`.
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    /// Lends the value to `work`, which must not use this cell.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut lock(&self.0))
    }

    fn address(&self) -> u64 {
        Arc::as_ptr(&self.0).addr() as u64
    }
}

impl<T: Clone + Send + 'static> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(clone_cell(&self.0, |cell| Mutex::new(lock(cell).clone())))
    }
}
