//! The state that a module computes with, for code that keeps copies of it in step.

use crate::nn::parts::{Part, parts_of};
use crate::nn::{Module, Shared};
use crate::{Generator, Param};

/// A piece of a module's state. A write to it changes the module.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cell {
    /// A weight.
    Parameter(Param),
    /// What is not trained, such as a running mean.
    Buffer(Param),
    /// A layer's own random numbers, such as those of its dropout.
    Generator(Shared<Generator>),
}

/// The cells of `module`, in the order of its fields. One that is tied stands under each of its names. Unlike
/// [`Module::state_dict`], this computes nothing.
///
/// ```
/// # use twinsor::interop::{Cell, cells};
/// # use twinsor::nn::{BatchNorm, Init};
/// # use twinsor::{DType, Device};
/// let norm = BatchNorm::new(8, &Init::new(DType::F32, &Device::cpu(), 0))?;
/// let buffers = cells(&norm).into_iter().filter(|(_, cell)| matches!(cell, Cell::Buffer(_)));
/// assert!(buffers.map(|(name, _)| name).eq(["running_mean", "running_var"]));
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "named_buffers")]
pub fn cells(module: &(impl Module + ?Sized)) -> Vec<(String, Cell)> {
    let cell = |(name, part)| match part {
        Part::Parameter(param) => Some((name, Cell::Parameter(param))),
        Part::Buffer(param) => Some((name, Cell::Buffer(param))),
        Part::RngState(rng) => Some((name, Cell::Generator(rng))),
        Part::Mode(_) | Part::Count(_) | Part::Hook(_) | Part::Linear(_) => None,
    };
    parts_of(module).into_iter().filter_map(cell).collect()
}
