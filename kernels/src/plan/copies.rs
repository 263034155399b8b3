//! Work-items that each take several elements which share their indices. See `lib/copies.cl`.

use twinsor_core::op::Operand;
use twinsor_core::{Layout, Shape};

use crate::launch::Builder;

/// The most copies that a work-item takes.
const MOST: usize = 8;

/// How the elements of a shape are shared out.
pub(super) struct Copies {
    /// That of the work-items.
    pub shape: Shape,
    /// The axis that the copies lie along, and its size.
    axis: Option<(usize, usize)>,
}

impl Copies {
    /// Copies along the best of the `candidates` among the axes of `shape`, if any has enough. Along the last axis they
    /// would leave shorter stretches of memory to neighbouring work-items.
    pub fn along(shape: &[usize], candidates: impl Iterator<Item = usize>) -> Self {
        let merit = |&axis: &usize| (shape[axis].min(MOST), axis + 1 < shape.len(), shape[axis]);
        let axis = candidates.filter(|&axis| shape[axis] > 2).max_by_key(merit);
        let mut items = Shape::from_slice(shape);
        axis.inspect(|&axis| items[axis] = shape[axis].div_ceil(MOST));
        Self { shape: items, axis: axis.map(|axis| (axis, shape[axis])) }
    }

    /// The number of work-items.
    pub fn items(&self) -> usize {
        self.shape.iter().product()
    }

    /// The layout whose address is a work-item's coordinate along `axis`, or 0 without one.
    pub fn coordinate(&self, axis: Option<usize>) -> Layout {
        let mut layout = Layout::repeated(&self.shape);
        axis.inspect(|&axis| layout.strides[axis] = 1);
        layout
    }

    /// Defines `COPIES`, and passes the `copies_t`.
    pub fn pass(&self, launch: &mut Builder) {
        let (apart, count) = self.axis.map_or((1, 1), |(axis, count)| (self.shape[axis], count));
        launch.define("COPIES", if self.axis.is_some() { MOST } else { 1 });
        launch.shape(&self.shape).layout(&self.coordinate(self.axis.map(|(axis, _)| axis)));
        launch.counts([apart, count, self.items()]);
    }

    /// A pointer and its `copied_t`.
    pub fn operand(&self, launch: &mut Builder, operand: &Operand) {
        let step =
            |(axis, _): (usize, usize)| operand.layout.strides[axis] * self.shape[axis] as isize;
        launch.operand(operand).stride(self.axis.map_or(0, step));
    }
}

/// `operand` with every element of `axis` at its first, for a kernel that steps along that axis itself.
pub(super) fn line_starts(operand: &Operand, axis: usize) -> Operand {
    let mut operand = operand.clone();
    operand.layout.strides[axis] = 0;
    operand
}
