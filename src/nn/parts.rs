//! What a module comes down to: a flat list of named cells.
//!
//! Every cell is shared and changes through `&self`, so whatever is done to a module is done to its
//! list, without the module's type.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use twinsor_core::{Site, lock};

use super::Module;
pub(crate) use super::count::Count;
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
        self.parts.push((self.path.clone(), Part::Hook(hook)));
        self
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
                visitor.parts.push((visitor.path.clone(), $part));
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
pub struct Mode(Arc<AtomicBool>);

impl Mode {
    /// Whether the module is in training mode.
    pub fn is_training(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn set(&self, training: bool) {
        self.0.store(training, Ordering::Relaxed);
    }
}

/// A layer's own random numbers. PyTorch's modules have none, so they are part of a checkpoint but
/// not of a state dict.
#[derive(Clone, Debug)]
pub(crate) struct RngState(Arc<Mutex<Generator>>);

impl RngState {
    pub fn new(generator: Generator) -> Self {
        Self(Arc::new(Mutex::new(generator)))
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Generator) -> T) -> T {
        work(&mut lock(&self.0))
    }
}
