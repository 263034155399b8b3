//! Axes, as users name them.

use std::ops::RangeFull;

use smallvec::{SmallVec, smallvec};
use twinsor_core::{Result, Shape, bail, ensure};

/// An axis, or a position along one: an `i32`, `isize` or `usize`. A negative one counts from the
/// end.
pub trait Axis: Signed {}

pub trait Signed: Copy {
    fn signed(self) -> isize;
}

macro_rules! axis {
    ($($integer:ty),*) => {$(
        impl Axis for $integer {}

        impl Signed for $integer {
            fn signed(self) -> isize {
                self.try_into().unwrap_or(isize::MAX)
            }
        }
    )*};
}

axis!(i32, isize, usize);

/// Some axes: one [`Axis`], a list such as `[0, 2]`, `..` for all of them, or any of those in
/// [`Keep`]. An empty list names no axis.
pub trait Axes: Listed {}

impl<T: Listed> Axes for T {}

/// Makes a reduction keep its axes, with size 1, so that the result broadcasts against the input.
/// This is PyTorch's `keepdim=True`.
///
/// ```
/// # use twinsor::{DType, Device, Keep, Tensor};
/// let x = Tensor::ones([2, 3], DType::F32, &Device::cpu())?;
/// assert_eq!(x.sum(1)?.shape(), [2]);
/// assert_eq!(x.sum(Keep(1))?.shape(), [2, 1]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keep<A>(pub A);

#[diagnostic::on_unimplemented(note = "axes are written `1`, `[0, 2]`, `..` or `Keep(axes)`")]
pub trait Listed {
    fn list(&self) -> AxisList;
}

/// Axes that have not been checked against a tensor yet.
#[derive(Clone)]
pub struct AxisList {
    /// `None` for all of them.
    named: Option<SmallVec<[isize; 4]>>,
    pub(crate) keep: bool,
}

impl AxisList {
    /// The axes as they were given, or `None` for `..`.
    pub(crate) fn named(&self) -> Option<&[isize]> {
        self.named.as_deref()
    }

    /// The axes of `shape`, in the order given. As in PyTorch, a tensor of rank 0 may be given the
    /// axis 0 or -1, which names nothing.
    pub(crate) fn resolve(&self, shape: &[usize]) -> Result<Shape> {
        let Some(named) = &self.named else { return Ok((0..shape.len()).collect()) };
        let mut axes = Shape::new();
        for &axis in named {
            let axis = resolve_row_axis(axis, shape)?;
            ensure!(!axes.contains(&axis), Axis, "axis {axis} of {shape:?} is named twice");
            axes.push(axis);
        }
        Ok(if shape.is_empty() { Shape::new() } else { axes })
    }
}

impl Listed for AxisList {
    fn list(&self) -> AxisList {
        self.clone()
    }
}

impl<A: Axis> Listed for A {
    fn list(&self) -> AxisList {
        AxisList { named: Some(smallvec![self.signed()]), keep: false }
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<A: Axis, $($generics)*> Listed for $list {
            fn list(&self) -> AxisList {
                AxisList { named: Some(self.iter().map(|axis| axis.signed()).collect()), keep: false }
            }
        }
    )*};
}

lists!([const N: usize] [A; N], [const N: usize] &[A; N], [] &[A], [] Vec<A>, [] &Vec<A>);

impl Listed for RangeFull {
    fn list(&self) -> AxisList {
        AxisList { named: None, keep: false }
    }
}

impl<A: Listed> Listed for Keep<A> {
    fn list(&self) -> AxisList {
        AxisList { keep: true, ..self.0.list() }
    }
}

/// `axis` as one of `0..count`, where `count` is the rank of `shape`, or one more for an op that
/// adds an axis.
pub(crate) fn resolve_axis(axis: isize, count: usize, shape: &[usize]) -> Result<usize> {
    let from_start = if axis < 0 { axis + count as isize } else { axis };
    match usize::try_from(from_start) {
        Ok(resolved) if resolved < count => Ok(resolved),
        _ => bail!(Axis, "axis {axis} is out of range for the shape {shape:?}"),
    }
}

/// `axis` for an op that takes a tensor of rank 0 as one row of one element.
pub(crate) fn resolve_row_axis(axis: isize, shape: &[usize]) -> Result<usize> {
    resolve_axis(axis, shape.len().max(1), shape)
}
