//! Max pooling.

use super::validate::{Checked, axes, is, positions, require, terms, volume};
use super::{Described, Operand};
use crate::DType;

/// The windows along one axis. Tap `t` of window `o` stands at `o * stride + t * dilation - padding`, which fits an i32,
/// as does each of those terms and any partial sum of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct PoolWindow {
    /// At least 1.
    pub taps: usize,
    /// At least 1.
    pub stride: usize,
    /// At least 1.
    pub dilation: usize,
    /// The places before the input. The first window reaches past them.
    pub padding: usize,
}

impl PoolWindow {
    /// Each element on its own.
    pub const PLAIN: Self = Self { taps: 1, stride: 1, dilation: 1, padding: 0 };

    /// The places from the start of the first of `count` windows to the end of the last.
    pub fn covered(self, count: usize) -> usize {
        let spread = (count - 1).saturating_mul(self.stride);
        spread.saturating_add((self.taps - 1).saturating_mul(self.dilation)).saturating_add(1)
    }
}

/// The largest element of each window. NaN wins, and ties go to the lowest position. A window with no tap inside the
/// input gives the dtype's lowest value, at position -1.
///
/// There are always three spatial axes; unused ones come first, have size 1 and are [`PoolWindow::PLAIN`].
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct MaxPool {
    /// Those of each spatial axis.
    pub windows: [PoolWindow; 3],
    /// `[planes, depth, height, width]`.
    pub input: Operand,
    /// `[planes, ..]` with the number of windows along each axis, of the input's dtype.
    pub output: Operand,
    /// In the same shape, the row-major position of each maximum in its plane, as i32.
    pub positions: Option<Operand>,
}

operands!(MaxPool { input, output, positions, windows: _ } => |list| {
    list.reads([input]).fills("result", [output]).fills("positions", positions)
});

impl MaxPool {
    /// The taps of a window, along all axes.
    pub fn taps(&self) -> usize {
        volume(&self.windows.map(|window| window.taps))
    }

    /// The row-major positions in its plane of each tap inside the input, for the output at a row-major `position`.
    pub fn places(&self, position: usize) -> Vec<usize> {
        let (sizes, counts) = (&self.input.layout.shape[1..], &self.output.layout.shape[1..]);
        (0..3).fold(vec![0], |outer, axis| {
            let PoolWindow { taps, stride, dilation, padding } = self.windows[axis];
            let start = position / volume(&counts[axis + 1..]) % counts[axis] * stride;
            let first = padding.saturating_sub(start).div_ceil(dilation);
            let places = (first..taps).map(|tap| start + tap * dilation - padding);
            let inside = places.take_while(|&place| place < sizes[axis]);
            let each = |outer: usize| inside.clone().map(move |it| outer * sizes[axis] + it);
            outer.into_iter().flat_map(each).collect()
        })
    }
}

impl Described for MaxPool {
    fn family(&self) -> &str {
        "max pool"
    }

    fn flops(&self) -> u64 {
        self.output.times(if self.input.dtype.is_float() { self.taps() } else { 0 })
    }

    fn validate(&self) -> Checked {
        let ([planes, sizes @ ..], [_, counts @ ..]) =
            (axes::<4>(&self.input)?, axes::<4>(&self.output)?);
        for (window, count) in self.windows.into_iter().zip(counts) {
            let PoolWindow { taps, stride, dilation, padding } = window;
            require!(![taps, stride, dilation].contains(&0), "a window has a setting of 0");
            positions(window.covered(count).max(stride).max(dilation))?;
            require!(padding < window.covered(1), "a window lies before the input");
        }
        let shape = [planes, counts[0], counts[1], counts[2]];
        is(&self.output, self.input.dtype, &shape).and(terms(&self.output, self.taps()))?;
        self.positions
            .iter()
            .try_for_each(|it| is(it, DType::I32, &shape).and(positions(volume(&sizes))))
    }
}
