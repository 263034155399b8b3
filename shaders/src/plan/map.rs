//! Elementwise ops.

use twinsor_core::Result;
use twinsor_core::op::Map;

use super::{Expression, GROUP, is_large};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::{Backing, View, Views, closest_axis, insert_axis, move_axis};
use crate::{Plan, Target};

const MAP: Kernel = kernel!("map": "map");

/// The most work for an element that memory still bounds, with a shader that serves every layout.
const CHEAP: usize = 8;

/// Plans a [`Map`]: one launch, unless a tensor is too large to bind.
pub fn map(op: &Map, target: &Target) -> Result<Plan> {
    let views = View::around(&op.values, &op.outputs);
    Planner::run(target, |planner| planner.map(Expression::of(&op.values), views))
}

impl Planner<'_> {
    pub(super) fn map(&mut self, expression: Expression<'_>, mut views: Views) -> Result<()> {
        let cover = Cover::arrange(&mut views);
        let mut tiling = Tiling::new(&views[0].layout.shape);
        let (axes, cost) = (0..tiling.tile.len(), expression.cost() + views.len());
        tiling.bind(&views, axes.clone(), self.target);
        tiling.limit_work(axes, cost, self.target);
        for piece in tiling.pieces() {
            let (tiled, groups) = cover.tiles(&piece.shape);
            // Where a shader knows which inputs repeat along a vector, what depends on only those is computed once.
            let is_specialised = is_large(&piece.shape) && cost > CHEAP;
            self.launch(Draft {
                arguments: &[("tiled", tiled)],
                knows_alignment: is_specialised,
                unrolls_lanes: is_specialised,
                expr: Some(expression.expr),
                scalars: expression.scalars,
                groups,
                stores_vectors: is_large(&piece.shape),
                work: piece.shape.iter().product::<usize>() * cost,
                ..Draft::new(MAP, expression.dtype(), &piece.shape, &piece.of(&views))
            })?;
        }
        Ok(())
    }
}

/// How groups cover the elements, a vector to each invocation: see `tile_position` in the library.
#[derive(Clone, Copy)]
pub(super) struct Cover {
    transposed: bool,
}

impl Cover {
    /// Gives the views three axes at least. If one is read against its grain, the axis that it
    /// lies along becomes the rows.
    pub fn arrange(views: &mut [View]) -> Self {
        while views[0].layout.rank() < 3 {
            insert_axis(views, 0, 1);
        }
        let last = views[0].layout.rank() - 1;
        let crosswise = |view: &&View| {
            matches!(view.backing, Backing::Read(_)) && view.layout.strides[last].abs() > 1
        };
        let grain = (views.iter().filter(crosswise))
            .find_map(|view| closest_axis(std::slice::from_ref(view)).filter(|&axis| axis != last));
        if let Some(axis) = grain {
            move_axis(views, axis, last - 1);
        }
        Self { transposed: grain.is_some() }
    }

    /// The argument `tiled`, and the number of groups.
    pub fn tiles(self, shape: &[usize]) -> (usize, usize) {
        /// So many f32 are a cache line.
        const SIDE: usize = 32;
        let (outer, matrix) = shape.split_at(shape.len() - 2);
        if !self.transposed || matrix[0] < SIDE / 2 || matrix[1] <= SIDE {
            return (0, groups_of_vectors(shape));
        }
        let tiles = matrix[0].div_ceil(SIDE) * matrix[1].div_ceil(SIDE);
        (1, outer.iter().product::<usize>() * tiles)
    }
}

/// The groups that give an invocation to each vector of `shape`.
pub(super) fn groups_of_vectors(shape: &[usize]) -> usize {
    let (lines, columns) = shape.split_at(shape.len() - 1);
    (lines.iter().product::<usize>() * columns[0].div_ceil(4)).div_ceil(GROUP)
}
