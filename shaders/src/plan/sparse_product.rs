//! Products with a sparse matrix: a team for each row, as large as the rows are long on average.

use twinsor_core::op::{Operand, SparseProduct};
use twinsor_core::{Layout, Result};

use super::GROUP;
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::View;
use crate::{Plan, Target};

const SPARSE_PRODUCT: Kernel = kernel!("sparse_product": "sparse_product");

/// The entries that a member of a team should have.
const SHARE: usize = 4;
const LARGEST_TEAM: usize = 32;

/// Plans a [`SparseProduct`], unless it has a search, or what its entries reach cannot be bound at once.
pub fn sparse_product(op: &SparseProduct, target: &Target) -> Result<Option<Plan>> {
    let [rows, width] = op.sizes();
    let shape = [1, rows, width];
    let over_result = |name, operand: &Operand, strides: [isize; 2], reach| {
        let layout = Layout {
            shape: shape[..].into(),
            strides: [0, strides[0], strides[1]][..].into(),
            offset: operand.layout.offset,
        };
        View { layout, reach, ..View::read(name, operand) }
    };
    let first_axis =
        |operand: &Operand| (operand.layout.shape[0] as isize - 1) * operand.layout.strides[0];
    let views = [
        over_result("offsets", &op.offsets, [1, 0], 1),
        over_result("indices", &op.indices, [0, 0], first_axis(&op.indices)),
        over_result("values", &op.values, [0, 0], first_axis(&op.values)),
        over_result("dense", &op.dense, [0, op.dense.layout.strides[1]], first_axis(&op.dense)),
        View::written("output", &op.output).with_layout(|layout| layout.insert(0, 1, 0)),
    ];
    let mut tiling = Tiling::new(&shape);
    tiling.bind(&views, 1..3, target);
    if op.search.is_some() || !tiling.binds(&views, target) {
        return Ok(None);
    }
    let length = op.entries().div_ceil(rows);
    tiling.limit_work(1..3, 4 * length, target);
    // Neighbours that take neighbouring vectors of a wide result read neighbouring memory already.
    let team = if width >= 32 { 1 } else { (length / SHARE).clamp(1, LARGEST_TEAM) };
    let team = team.ilog2() as usize;

    let launches = |planner: &mut Planner<'_>| {
        tiling.pieces().try_for_each(|piece| {
            let tasks = piece.shape[1] * piece.shape[2].div_ceil(4);
            planner.launch(Draft {
                arguments: &[
                    ("team", team),
                    ("value_stride", op.values.layout.strides[0] as usize),
                    ("dense_stride", op.dense.layout.strides[0] as usize),
                ],
                groups: tasks.div_ceil(GROUP >> team),
                work: 4 * length * piece.shape[1] * piece.shape[2],
                ..Draft::new(SPARSE_PRODUCT, op.output.dtype, &piece.shape, &piece.of(&views))
            })
        })
    };
    Planner::run(target, launches).map(Some)
}
