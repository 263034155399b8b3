//! Quantized weights: their values, and their product with a few rows.

use twinsor_core::op::{Dequantize, Fold, Operand, PackedRows, QuantizedMatmul};
use twinsor_core::{DType, Result};

use super::matmul::MOST_K;
use super::{Expression, GROUP};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::{View, insert_axis};
use crate::{Plan, Target};

const DEQUANTIZE: Kernel = kernel!("dequantize": "dequantize" "blocks");
const DOTS: Kernel = kernel!("quantized_dots": "quantized_dots" "blocks" "teams" "team_fold");

/// The weights that an invocation takes at a time.
const SPAN: usize = 32;
/// Roughly, the operations that unpack a weight.
const UNPACKING: usize = 4;

/// Plans a [`Dequantize`].
pub fn dequantize(op: &Dequantize, target: &Target) -> Result<Plan> {
    let columns = op.weight.packing.columns;
    let mut views =
        [row_starts("weight", &op.weight.words, 1, columns), View::written("output", &op.output)];
    insert_axis(&mut views, 0, 1);
    let mut tiling = Tiling::new(&views[1].layout.shape);
    tiling.bind(&views, 1..2, target);
    tiling.limit_work(1..2, columns * UNPACKING, target);
    Planner::run(target, |planner| {
        tiling.pieces().try_for_each(|piece| {
            planner.launch(Draft {
                constants: &constants(&op.weight),
                arguments: &planes(&op.weight),
                stores_vectors: true,
                groups: (piece.shape[1] * columns / SPAN).div_ceil(GROUP),
                work: piece.shape[1] * columns * UNPACKING,
                ..Draft::new(DEQUANTIZE, DType::F32, &piece.shape, &piece.of(&views))
            })
        })
    })
}

/// Plans a [`QuantizedMatmul`], unless its sums are too long.
pub fn quantized_matmul(op: &QuantizedMatmul, target: &Target) -> Result<Option<Plan>> {
    let (rows, columns, k) = (op.output.layout.shape[0], op.output.layout.shape[1], op.terms());
    if k > MOST_K * GROUP {
        return Ok(None);
    }
    let mut views = View::around(&op.epilogue, op.outputs());
    views.push(row_starts("input", &op.input, 1, columns));
    views.push(row_starts("weight", &op.weight.words, 0, rows));
    insert_axis(&mut views, 0, 1);
    let mut tiling = Tiling::new(&[1, rows, columns]);
    tiling.bind(&views, 1..3, target);
    tiling.limit_work(1..3, k * UNPACKING, target);

    let (epilogue, spans) = (Expression::of(&op.epilogue), k / SPAN);
    let team_rows = rows.next_power_of_two().min(if target.many_registers { 4 } else { 2 });
    let own = [("ROWS", team_rows), ("KEEPS_COLUMNS", 0)];
    let plan = Planner::run(target, |planner| {
        tiling.pieces().try_for_each(|piece| {
            let tasks = piece.shape[1].div_ceil(team_rows) * piece.shape[2].div_ceil(4);
            // The members of a subgroup read neighbouring memory.
            let wanted = target.invocations.div_ceil(tasks).max(target.dialect.subgroup).min(spans);
            let team = wanted.max(k.div_ceil(MOST_K)).next_power_of_two().min(GROUP);
            let sharing = [
                ("tasks", tasks),
                ("team", team),
                ("steps", spans.div_ceil(team)),
                ("terms", spans),
            ];
            planner.launch(Draft {
                fold: Some(Fold::Sum),
                constants: &[&constants(&op.weight)[..], &own].concat(),
                arguments: &[&planes(&op.weight)[..], &sharing].concat(),
                expr: Some(epilogue.expr),
                scalars: epilogue.scalars,
                groups: tasks.div_ceil(GROUP / team),
                work: piece.shape[1] * piece.shape[2] * (k * UNPACKING + epilogue.cost()),
                ..Draft::new(DOTS, DType::F32, &piece.shape, &piece.of(&views))
            })
        })
    });
    plan.map(Some)
}

/// The first element of each row of a matrix, repeated `size` times along a new `axis`. It reaches the whole row.
fn row_starts(name: &'static str, matrix: &Operand, axis: usize, size: usize) -> View {
    let view = View { reach: matrix.layout.shape[1] as isize - 1, ..View::read(name, matrix) };
    view.with_layout(|rows| rows.select(1, 0).insert(axis, size, 0))
}

/// What `blocks.wgsl` needs.
fn constants(weight: &PackedRows) -> [(&'static str, usize); 7] {
    let scheme = weight.packing.scheme();
    [
        ("LOW_BITS", scheme.low_bits),
        ("HIGH_BITS", scheme.high_bits),
        ("ZERO_POINT", scheme.zero_point),
        ("NONLINEAR", scheme.is_nonlinear.into()),
        ("SCALE_GROUP", scheme.group),
        ("MULTIPLIER_BITS", scheme.multiplier_bits),
        ("HAS_MINIMUM", scheme.has_minimum.into()),
    ]
}

fn planes(weight: &PackedRows) -> [(&'static str, usize); 3] {
    let planes = weight.packing.planes();
    [("high", planes.high), ("multipliers", planes.multipliers), ("factors", planes.factors)]
}
