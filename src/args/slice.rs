//! Slices with NumPy's meaning, and the [`s!`](crate::s) macro that writes them.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use twinsor_core::{Layout, Result, bail, ensure};

use super::{Axis, check_rank};

/// The slices for [`Tensor::slice`](crate::Tensor::slice), one for each leading axis.
///
/// | Twinsor | NumPy | Takes |
/// |---|---|---|
/// | `s![2]` | `[2]` | one index, and drops the axis |
/// | `s![1..-1]` | `[1:-1]` | a range; negative bounds count from the end, and all are clamped |
/// | `s![.., ..;2]` | `[:, ::2]` | every second element |
/// | `s![5..1;-1]` | `[5:1:-1]` | 5, 4, 3 and 2 |
/// | `s![NewAxis]` | `[None]` | a new axis of size 1 |
/// | `s![..., 0]` | `[..., 0]` | all of as many axes as the other slices leave |
#[macro_export]
macro_rules! s {
    (@[]) => {
        [$crate::Slice::ELLIPSIS; 0]
    };
    (@[$($done:expr),*]) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let slices = [$($done),*];
        slices
    }};
    (@[$($done:expr),*] ... $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::Slice::ELLIPSIS] $($($rest)*)?)
    };
    (@[$($done:expr),*] $slice:expr $(; $step:expr)? $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::Slice::from($slice)$(.step($step))?] $($($rest)*)?)
    };
    ($($slices:tt)*) => {
        $crate::s!(@[] $($slices)*)
    };
}

/// In [`s!`](crate::s), adds an axis of size 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewAxis;

/// What to take of one axis. It is made from an index, a range or [`NewAxis`], most easily by
/// [`s!`](crate::s).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pick: Pick,
    step: isize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pick {
    Index(isize),
    Range { start: Option<isize>, end: Option<isize>, inclusive: bool },
    NewAxis,
    Ellipsis,
}

impl Slice {
    /// All of as many axes as the other slices leave.
    pub const ELLIPSIS: Self = Self { pick: Pick::Ellipsis, step: 1 };

    /// Takes every `step`th element of a range. With a negative step it runs from its start down
    /// to its end.
    #[must_use]
    pub fn step(self, step: impl Axis) -> Self {
        Self { step: step.signed(), ..self }
    }
}

impl<A: Axis> From<A> for Slice {
    fn from(index: A) -> Self {
        Self { pick: Pick::Index(index.signed()), step: 1 }
    }
}

impl From<NewAxis> for Slice {
    fn from(_: NewAxis) -> Self {
        Self { pick: Pick::NewAxis, step: 1 }
    }
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Self {
        Self { pick: Pick::Range { start: None, end: None, inclusive: false }, step: 1 }
    }
}

macro_rules! ranges {
    ($($range:ident, $inclusive:literal, |$it:ident| $bounds:expr;)*) => {$(
        impl<A: Axis> From<$range<A>> for Slice {
            fn from($it: $range<A>) -> Self {
                let [start, end] = $bounds.map(|bound: Option<A>| bound.map(A::signed));
                Self { pick: Pick::Range { start, end, inclusive: $inclusive }, step: 1 }
            }
        }
    )*};
}

ranges! {
    Range, false, |range| [Some(range.start), Some(range.end)];
    RangeFrom, false, |range| [Some(range.start), None];
    RangeTo, false, |range| [None, Some(range.end)];
    RangeInclusive, true, |range| [Some(*range.start()), Some(*range.end())];
    RangeToInclusive, true, |range| [None, Some(range.end)];
}

/// The part of `whole` that `slices` pick.
pub(crate) fn sliced(whole: &Layout, slices: &[Slice]) -> Result<Layout> {
    let shape = &whole.shape;
    let count = |picks: fn(Pick) -> bool| slices.iter().filter(|slice| picks(slice.pick)).count();
    let taken = count(|pick| matches!(pick, Pick::Index(_) | Pick::Range { .. }));
    ensure!(taken <= shape.len(), Axis, "{taken} slices are too many for the shape {shape:?}");
    ensure!(count(|pick| pick == Pick::Ellipsis) <= 1, Argument, "`...` may stand only once");

    let (mut layout, mut axis) = (whole.clone(), 0);
    for &Slice { pick, step } in slices {
        match pick {
            Pick::Range { start: None, end: None, .. } if step == 1 => axis += 1,
            Pick::Range { start, end, inclusive } => {
                ensure!(step != 0, Argument, "a slice's step must not be 0");
                let (first, len) = resolve_range(start, end, inclusive, step, layout.shape[axis]);
                layout = layout.slice(axis, first, len, step);
                axis += 1;
            }
            _ if step != 1 => bail!(Argument, "only a range can have a step"),
            Pick::Index(index) => {
                let size = layout.shape[axis];
                let position = if index < 0 { index + size as isize } else { index };
                let inside = (0..size as isize).contains(&position);
                ensure!(inside, Index, "index {index} is outside an axis of {size} in {shape:?}");
                layout = layout.select(axis, position as usize);
            }
            Pick::NewAxis => {
                layout = layout.insert(axis, 1, 0);
                axis += 1;
            }
            Pick::Ellipsis => axis += shape.len() - taken,
        }
    }
    check_rank(&layout.shape)?;
    Ok(layout)
}

/// The first position and the number of positions of a range along an axis of `size`.
fn resolve_range(
    start: Option<isize>,
    end: Option<isize>,
    inclusive: bool,
    step: isize,
    size: usize,
) -> (usize, usize) {
    let size = size as isize;
    let (from, to) = if step > 0 { (0, size) } else { (size - 1, -1) };
    let place = |bound: isize, beyond: bool| {
        let position = if bound < 0 { bound + size } else { bound };
        let position = position.saturating_add(if beyond { step.signum() } else { 0 });
        position.clamp(from.min(to), from.max(to))
    };
    let start = start.map_or(from, |start| place(start, false));
    let end = end.map_or(to, |end| place(end, inclusive));
    let distance = ((end - start) * step.signum()).max(0) as usize;
    (start.max(0) as usize, distance.div_ceil(step.unsigned_abs()))
}
