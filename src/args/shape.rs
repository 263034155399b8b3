//! Shapes, as users write them.

use std::fmt;
use std::ops::RangeFull;

use smallvec::SmallVec;
use twinsor_core::layout::element_count;
use twinsor_core::{Result, Shape, bail, ensure};

/// The most axes that a tensor can have.
const MAX_RANK: usize = 8;

/// Refuses a shape with too many axes.
pub(crate) fn check_rank(shape: &[usize]) -> Result<()> {
    let rank = shape.len();
    ensure!(rank <= MAX_RANK, Shape, "a tensor has at most {MAX_RANK} axes, not {rank}");
    Ok(())
}

/// A shape: an array, slice, `Vec` or tuple of `usize`, or one `usize`. `[]` is rank 0.
///
/// In a tuple, `..` stands for a size that the op works out, as `-1` does in PyTorch:
/// `x.reshape((batch, ..))`.
pub trait IntoShape: HasSizes {}

impl<T: HasSizes> IntoShape for T {}

#[diagnostic::on_unimplemented(note = "a shape is written `[2, 3]`, or `(2, ..)` to infer a size")]
pub trait HasSizes {
    fn sizes(&self) -> Sizes;
}

/// A shape in which `None` is a size left open.
pub struct Sizes(pub(crate) SmallVec<[Option<usize>; 6]>);

impl Sizes {
    /// The shape, which leaves nothing open.
    pub(crate) fn known(&self) -> Result<Shape> {
        self.filled(|_| None)
    }

    /// The shape, with each open size given by `fill` from its axis.
    pub(crate) fn filled(&self, fill: impl Fn(usize) -> Option<usize>) -> Result<Shape> {
        let sizes = self.0.iter().enumerate().map(|(axis, size)| size.or_else(|| fill(axis)));
        let Some(shape) = sizes.collect::<Option<Shape>>() else {
            bail!(Shape, "the `..` in {self} cannot be worked out");
        };
        check_rank(&shape)?;
        element_count(&shape)?;
        Ok(shape)
    }

    /// The shape that holds as many elements as `old` does.
    pub(crate) fn holding(&self, old: &[usize]) -> Result<Shape> {
        let count: usize = old.iter().product();
        let open = self.0.iter().filter(|size| size.is_none()).count();
        let rest = self.0.iter().flatten().fold(1usize, |rest, &size| rest.saturating_mul(size));
        let shape = self.filled(|_| count.checked_div(rest).filter(|_| open == 1))?;
        let holds = shape.iter().product::<usize>() == count;
        ensure!(holds, Shape, "the {count} elements of {old:?} do not make the shape {self}");
        Ok(shape)
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = |size: &Option<usize>| size.map_or("..".into(), |size| size.to_string());
        write!(f, "[{}]", self.0.iter().map(entry).collect::<Vec<_>>().join(", "))
    }
}

impl HasSizes for &[usize] {
    fn sizes(&self) -> Sizes {
        Sizes(self.iter().copied().map(Some).collect())
    }
}

impl<const N: usize> HasSizes for [usize; N] {
    fn sizes(&self) -> Sizes {
        self.as_slice().sizes()
    }
}

impl<const N: usize> HasSizes for &[usize; N] {
    fn sizes(&self) -> Sizes {
        self.as_slice().sizes()
    }
}

impl HasSizes for Vec<usize> {
    fn sizes(&self) -> Sizes {
        self.as_slice().sizes()
    }
}

impl HasSizes for &Vec<usize> {
    fn sizes(&self) -> Sizes {
        self.as_slice().sizes()
    }
}

impl HasSizes for usize {
    fn sizes(&self) -> Sizes {
        [*self].sizes()
    }
}

pub trait Size {
    fn size(&self) -> Option<usize>;
}

impl Size for usize {
    fn size(&self) -> Option<usize> {
        Some(*self)
    }
}

impl Size for RangeFull {
    fn size(&self) -> Option<usize> {
        None
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Size, $($rest: Size),*> HasSizes for ($first, $($rest),*) {
            #[expect(non_snake_case, reason = "each field is named after its type")]
            fn sizes(&self) -> Sizes {
                let ($first, $($rest),*) = self;
                Sizes(SmallVec::from_slice(&[$first.size(), $($rest.size()),*]))
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);
