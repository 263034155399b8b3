//! The gradients of flash attention, in a launch for each.

use std::array::from_fn;

use twinsor_core::dtype::widened;
use twinsor_core::op::{AttentionBackward, Operand};
use twinsor_core::{DType, Layout, Result};

use super::LOOP_BUDGET;
use super::attention::{Tiled, WIDEST, by_key_head, seen_by_first};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::View;
use crate::{Plan, Target};

const OPERANDS: &[&str] = &["own", "walked", "own_other", "walked_other"];
const BACKWARD: Kernel = kernel!(
    "attention_backward": "attention_backward" "attention_tiles" "attention"; each NAME in OPERANDS => "attention_operand"
);

/// Those of the first launch without dropout, and one for arguments.
const STORAGE_BUFFERS: usize = 9;

/// Plans an [`AttentionBackward`], unless it is in f64, has wide heads, or has more in one head than a launch can take.
pub fn attention_backward(op: &AttentionBackward, target: &Target) -> Result<Option<Plan>> {
    let forward = &op.forward;
    let [batch, heads, queries, head_dim] = from_fn(|axis| forward.query.layout.shape[axis]);
    let [_, key_heads, keys, width] = from_fn(|axis| forward.value.layout.shape[axis]);
    let (sharing, widest) = (heads / key_heads, head_dim.max(width));
    if widened(forward.query.dtype) != DType::F32
        || widest > WIDEST
        || target.storage_buffers < STORAGE_BUFFERS + usize::from(forward.seeds.is_some())
    {
        return Ok(None);
    }
    let tiled = Tiled::portable(forward, widest, target);

    // Every view is over [batch, key heads, heads that share one, rows, columns]. Launches are cut along the first two.
    let of_queries = |view: View| view.with_layout(|layout| by_key_head(layout, key_heads));
    let of_keys = |view: View| view.with_layout(|layout| layout.insert(2, sharing, 0));
    let [query, gradient, mean] =
        [&forward.query, op.gradient(), &op.mean].map(|it| of_queries(View::read("mean", it)));
    let [key, value] = [&forward.key, &forward.value].map(|it| of_keys(View::read("", it)));
    let mask = forward
        .mask
        .as_ref()
        .map_or_else(|| mean.absent("mask", DType::F32), |it| of_queries(View::read("mask", it)));
    let seeds = forward.seeds.as_ref().map(|seeds| of_queries(View::read("seeds", seeds)));
    let seeds = seeds.unwrap_or_else(|| mean.absent("seeds", DType::U32));
    let written = |output: &Operand| View::written("output", output);
    let outputs = [
        of_queries(written(&op.outputs[0])),
        of_keys(written(&op.outputs[1])),
        of_keys(written(&op.outputs[2])),
    ];

    let (shape, cost) =
        ([batch, key_heads], (sharing * queries).saturating_mul(keys).saturating_mul(widest));
    let all = [&query, &gradient, &key, &value, &mask, &seeds].into_iter().chain(&outputs);
    let starts: Vec<_> = all.map(|view| view.starts(2, &shape)).collect();
    let mut tiling = Tiling::new(&shape);
    tiling.bind(&starts, 0..2, target);
    tiling.limit_work(0..2, cost, target);
    let turns = keys.div_ceil(64).max(sharing * queries.div_ceil(64)) * (2 * tiled.turns + widest);
    if !tiling.binds(&starts, target) || cost > target.launch_work || turns > LOOP_BUDGET {
        return Ok(None);
    }

    let launches = |planner: &mut Planner<'_>| {
        let statistics =
            of_queries(planner.scratch("statistics", DType::F32, &[batch, heads, queries, 4]));
        let transposed_mask = mask.clone().with_layout(|layout| layout.transpose(3, 4));
        for (number, output) in outputs.iter().enumerate() {
            let (operands, others) = match number {
                0 => (
                    [&query, &key, &gradient, &value],
                    [mask.clone(), mean.clone(), statistics.clone()],
                ),
                _ => (
                    [&key, &query, &value, &gradient],
                    [
                        transposed_mask.clone(),
                        mean.absent("mean", DType::F32),
                        statistics.reading("statistics"),
                    ],
                ),
            };
            let named = operands.into_iter().zip(OPERANDS).map(|(view, name)| view.reading(name));
            let views = Vec::from_iter(
                [output.clone(), seeds.clone()].into_iter().chain(named).chain(others),
            );
            let flags = [
                ("HIDES", mask.dtype == DType::Bool),
                ("OF_QUERIES", number == 0),
                ("OF_VALUES", number == 2),
            ];
            let constants = Vec::from_iter(
                tiled.constants.iter().copied().chain(flags.map(|(name, is)| (name, is.into()))),
            );
            for piece in tiling.pieces() {
                let cut = |all: &Layout| {
                    (0..2).fold(all.clone(), |all, axis| {
                        all.narrow(axis, piece.start[axis], piece.shape[axis])
                    })
                };
                let views = Vec::from_iter(views.iter().map(|view| view.clone().with_layout(cut)));
                let (shape, key_heads) = (&views[0].layout.shape, piece.shape[0] * piece.shape[1]);
                planner.launch(Draft {
                    constants: &constants,
                    knows_alignment: true,
                    stores_vectors: true,
                    arguments: &[
                        ("keys", operands[1].layout.shape[3]),
                        ("head_dim", head_dim),
                        ("width", width),
                        ("sharing", sharing),
                        ("seen_by_first", seen_by_first(forward)),
                        ("threshold", forward.threshold as usize),
                    ],
                    scalars: &[forward.scale],
                    groups: key_heads
                        * if number == 0 { sharing } else { 1 }
                        * shape[3].div_ceil(tiled.queries),
                    work: key_heads * cost,
                    ..Draft::new(BACKWARD, DType::F32, shape, &views)
                })?;
            }
        }
        Ok(())
    };
    Planner::run(target, launches).map(Some)
}
