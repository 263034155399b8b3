//! Settings that have a value for each spatial axis.

use std::fmt;

use smallvec::{SmallVec, smallvec};
use twinsor_core::{Shape, bail, ensure};

use crate::Result;

/// The most spatial axes that a layer has.
const MAX_AXES: usize = 3;

/// A setting for each spatial axis: one number for them all, or an array, slice or `Vec` of one
/// for each, such as `[height, width]`.
#[derive(Clone, Copy, PartialEq)]
pub struct PerAxis<T = usize> {
    values: [T; MAX_AXES],
    /// How many were given, which may be more than were kept.
    count: usize,
}

impl<T: Copy + Default + fmt::Debug> PerAxis<T> {
    /// A setting that was not given.
    pub(crate) fn unset() -> Self {
        Self::listing(&[])
    }

    /// This setting if it was given, else `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        if self.count == 0 { other } else { self }
    }

    /// The value for each of `axes`.
    pub(crate) fn each(self, name: &str, axes: usize) -> Result<SmallVec<[T; MAX_AXES]>> {
        match self.count {
            1 => Ok(smallvec![self.values[0]; axes]),
            count if count == axes => Ok(SmallVec::from_slice(&self.values[..axes])),
            count => bail!(Argument, "the {name} has {count} values for {axes} spatial axes"),
        }
    }

    /// How many values were given.
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    fn listing(list: &[T]) -> Self {
        let values = std::array::from_fn(|axis| list.get(axis).copied().unwrap_or_default());
        Self { values, count: list.len() }
    }
}

impl PerAxis {
    /// The value for each of `axes`, none of which is below `least` or past an i32.
    pub(crate) fn sizes(self, name: &str, axes: usize, least: usize) -> Result<Shape> {
        let sizes = self.each(name, axes)?;
        for &size in &sizes {
            ensure!(size >= least, Argument, "the {name} must be at least {least}, not {self:?}");
            ensure!(size <= i32::MAX as usize, Argument, "the {name} {self:?} is not below 2^31");
        }
        Ok(Shape::from_slice(&sizes))
    }
}

impl<T: fmt::Debug> fmt::Debug for PerAxis<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.values[..self.count.min(MAX_AXES)] {
            [one] => one.fmt(f),
            several => several.fmt(f),
        }
    }
}

macro_rules! per_axis {
    ($($number:ty),*) => {$(
        impl From<$number> for PerAxis<$number> {
            fn from(all: $number) -> Self {
                Self::listing(&[all])
            }
        }

        impl<const N: usize> From<[$number; N]> for PerAxis<$number> {
            fn from(each: [$number; N]) -> Self {
                Self::listing(&each)
            }
        }

        impl From<&[$number]> for PerAxis<$number> {
            fn from(each: &[$number]) -> Self {
                Self::listing(each)
            }
        }

        impl From<Vec<$number>> for PerAxis<$number> {
            fn from(each: Vec<$number>) -> Self {
                Self::listing(&each)
            }
        }
    )*};
}

per_axis!(usize, f64);

/// The zeros around each spatial axis. A number or a [`PerAxis`] list converts into as many on
/// both sides.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Padding {
    /// None.
    Valid,
    /// As many as make the output as large as the input, the odd one after it. This needs a kernel
    /// with stride 1.
    Same,
    /// These before, and those after, from [`sides`](Self::sides).
    #[non_exhaustive]
    Sides(PerAxis, PerAxis),
}

impl Padding {
    /// `before` at the start of each axis, and `after` at its end.
    pub fn sides(before: impl Into<PerAxis>, after: impl Into<PerAxis>) -> Self {
        Self::Sides(before.into(), after.into())
    }

    /// The zeros before and after each of `axes`, unless they depend on a kernel.
    pub(crate) fn fixed(self, axes: usize) -> Result<SmallVec<[[usize; 2]; MAX_AXES]>> {
        match self {
            Self::Valid => Ok(smallvec![[0; 2]; axes]),
            Self::Same => bail!(Argument, "`Padding::Same` needs a kernel with stride 1"),
            Self::Sides(before, after) => {
                let (before, after) =
                    (before.sizes("padding", axes, 0)?, after.sizes("padding", axes, 0)?);
                Ok(before.iter().zip(&after).map(|(&before, &after)| [before, after]).collect())
            }
        }
    }
}

impl<T: Into<PerAxis>> From<T> for Padding {
    fn from(both: T) -> Self {
        let both = both.into();
        Self::Sides(both, both)
    }
}
