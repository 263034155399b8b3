//! Quantized weights: their values, and their product with a few rows.

use twinsor_core::op::{Dequantize, PackedRows, QuantizedMatmul};
use twinsor_core::{DType, Result};

use super::matmul::MOST_K;
use super::row_dots::{Reader, row_starts};
use super::{Expression, GROUP};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::{View, insert_axis};
use crate::{Plan, Target};

const DEQUANTIZE: Kernel = kernel!("dequantize": "dequantize" "blocks");
const DOTS: Kernel = kernel!("quantized_dots": "row_dots" "blocks" "teams" "team_fold");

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
    if op.terms() > MOST_K * GROUP {
        return Ok(None);
    }
    let (constants, arguments) = (constants(&op.weight), planes(&op.weight));
    let reader = Reader {
        kernel: DOTS,
        span: SPAN,
        cost: UNPACKING,
        constants: &constants,
        arguments: &arguments,
    };
    let (epilogue, results) =
        (Expression::of(&op.epilogue), View::around(&op.epilogue, op.outputs()));
    Planner::run(target, |planner| {
        planner.row_dots(reader, [&op.input, &op.weight.words], epilogue, results)
    })
    .map(Some)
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
