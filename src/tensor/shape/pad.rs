//! Padding. The borders are views of the tensor, so no mode has a kernel of its own.

use twinsor_core::{Shape, bail, ensure};

use crate::{Axis, Result, Slice, Tensor};

/// What [`Tensor::pad`] fills the borders with, shown for `[1 2 3]` padded by 2.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PadMode {
    /// This value: `[0 0 1 2 3 0 0]`.
    Constant(f64),
    /// The mirror image, without the edge: `[3 2 1 2 3 2 1]`. A border is shorter than its axis.
    Reflect,
    /// The edge: `[1 1 1 2 3 3 3]`.
    Replicate,
    /// The other end: `[2 3 1 2 3 1 2]`. A border is no longer than its axis.
    Circular,
}

/// # Padding
impl Tensor {
    /// The tensor with borders. As in PyTorch, `widths` holds the elements to add before and after
    /// the last axis, then the one before it, and so on. A negative width takes elements away.
    ///
    /// # Errors
    /// If `widths` is not a pair each for some of the axes, takes more than an axis has, or asks
    /// for more than `mode` can give.
    #[doc = example!([1, 2, 3], "x.pad([2, -1], PadMode::Reflect)?", "[3 2 1 2]")]
    #[track_caller]
    pub fn pad<W: Axis>(&self, widths: impl AsRef<[W]>, mode: PadMode) -> Result<Self> {
        let _call = self.enter("pad")?;
        self.padded(&widths.as_ref().iter().map(|width| width.signed()).collect::<Vec<_>>(), mode)
    }

    fn padded(&self, widths: &[isize], mode: PadMode) -> Result<Self> {
        let (shape, (pairs, odd)) = (self.shape(), widths.as_chunks::<2>());
        ensure!(
            odd.is_empty() && pairs.len() <= shape.len(),
            Argument,
            "the widths {widths:?} are not pairs for the last axes of {shape:?}"
        );
        let mut borders = (0..shape.len()).rev().zip(pairs.iter().copied());
        let PadMode::Constant(value) = mode else {
            return borders.try_fold(self.clone(), |x, (axis, pair)| x.extended(axis, pair, mode));
        };
        let (mut inner, mut outer) = (self.clone(), Shape::from_slice(shape));
        let mut window = vec![Slice::from(..); shape.len()];
        for (axis, pair) in borders {
            inner = inner.cropped(axis, pair)?;
            let [before, after] = pair.map(added);
            let end = before.saturating_add(inner.shape()[axis]);
            (window[axis], outer[axis]) = ((before..end).into(), end.saturating_add(after));
        }
        if inner.shape() == &outer[..] {
            return Ok(inner);
        }
        let mut padded = Self::full(&outer[..], value, self.dtype(), self.device())?;
        padded.assign(window, inner)?;
        Ok(padded)
    }

    /// One axis padded with its own elements.
    fn extended(&self, axis: usize, pair: [isize; 2], mode: PadMode) -> Result<Self> {
        let [before, after] = pair.map(added);
        if before == 0 && after == 0 {
            return self.cropped(axis, pair);
        }
        // As in PyTorch, a circle closes over what is left, and the other modes see the whole axis.
        let circular = mode == PadMode::Circular;
        let middle = if circular { self.cropped(axis, pair)? } else { self.clone() };
        let (length, widest) = (middle.shape()[axis], before.max(after));
        let part = |start: usize, count| middle.narrow(axis, start, count);
        let [first, last] = match mode {
            PadMode::Circular if widest <= length => {
                [part(length - before, before)?, part(0, after)?]
            }
            PadMode::Reflect if widest < length => {
                [part(1, before)?.flip(axis)?, part(length - 1 - after, after)?.flip(axis)?]
            }
            PadMode::Replicate if length > 0 => {
                [part(0, 1)?.stretched(axis, before)?, part(length - 1, 1)?.stretched(axis, after)?]
            }
            _ => bail!(Argument, "{mode:?} cannot add {widest} elements to an axis of {length}"),
        };
        let joined = Self::cat(&[first, middle, last], axis)?;
        if circular { Ok(joined) } else { joined.cropped(axis, pair) }
    }

    /// One axis without the elements that negative widths take away.
    fn cropped(&self, axis: usize, pair: [isize; 2]) -> Result<Self> {
        let [front, back] = pair.map(|width| width.min(0).unsigned_abs());
        let length = self.shape()[axis];
        let Some(left) = length.checked_sub(front.saturating_add(back)) else {
            bail!(
                Argument,
                "the widths {pair:?} take more than the {length} elements of axis {axis}"
            );
        };
        self.narrow(axis, front, left)
    }
}

fn added(width: isize) -> usize {
    width.max(0).unsigned_abs()
}
