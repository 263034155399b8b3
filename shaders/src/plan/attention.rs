//! Flash attention: with a group for each of a few queries, and in tiles for more.

use std::array::from_fn;

use smallvec::smallvec;
use twinsor_core::dtype::widened;
use twinsor_core::op::{Attention, Operand};
use twinsor_core::{DType, Layout, Result};

use super::tiles::{Constants, is_cooperative};
use super::{GROUP, LOOP_BUDGET};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::{View, insert_axis};
use crate::{Dialect, Plan, Target};

const DECODE: Kernel = kernel!("attention_decode": "attention_decode");
const MERGE: Kernel = kernel!("attention_merge": "attention_merge");

const OPERANDS: &[&str] = &["query", "key", "value"];
const TILED: Kernel = kernel!("attention_tiled": "attention_tiled" "attention_tiles" "attention"; each NAME in OPERANDS => "attention_operand");
const COOPERATIVE: Kernel = kernel!(
    "attention_cooperative": "attention_cooperative" "attention"; each NAME in OPERANDS => "attention_operand"
);

/// With fewer, tiles would be mostly empty.
const FEWEST_QUERIES: usize = 8;
/// The most columns of values whose sums a group holds in tiles.
pub(super) const WIDEST: usize = 128;
/// In decoding, a group walks so many keys in about the time of the launch that would merge splits.
const FEW_KEYS: usize = 1024;
const MOST_SPLITS: usize = 128;

/// Plans an [`Attention`], unless it is in f64, has wide values, or has more keys than a group can walk.
pub fn attention(op: &Attention, target: &Target) -> Result<Option<Plan>> {
    if widened(op.query.dtype) != DType::F32 {
        Ok(None)
    } else if op.query.layout.shape[2] < FEWEST_QUERIES && op.seeds.is_none() {
        decode(op, target)
    } else {
        in_tiles(op, target)
    }
}

/// A layout of the queries' side, with its heads as `[key heads, heads that share one]`.
pub(super) fn by_key_head(layout: &Layout, key_heads: usize) -> Layout {
    let sharing = layout.shape[1] / key_heads;
    layout.slice(1, 0, key_heads, sharing as isize).insert(2, sharing, layout.strides[1])
}

/// The keys that the first query sees, which may be fewer than none.
pub(super) fn seen_by_first(op: &Attention) -> usize {
    op.diagonal.map_or(op.key.layout.shape[2], |diagonal| (diagonal + 1) as usize)
}

/// A kernel of `attention.wgsl`.
pub(super) struct Tiled {
    kernel: Kernel,
    pub constants: Constants,
    /// Those of a group.
    pub queries: usize,
    /// The turns of loops for 64 keys.
    pub turns: usize,
}

impl Tiled {
    fn cooperative(op: &Attention, target: &Target) -> Option<Self> {
        let operands = [&op.query, &op.key, &op.value];
        let in_pieces = |operand: &&Operand| {
            View::read("", operand).is_aligned(3, 8) && operand.layout.shape[3].is_multiple_of(8)
        };
        let head = op.key.layout.shape[3].max(op.value.layout.shape[3]).next_multiple_of(32);
        if !is_cooperative([op.query.dtype; 2], target)
            || head > WIDEST
            || op.seeds.is_some()
            || !operands.iter().all(in_pieces)
        {
            return None;
        }
        let Dialect { subgroup, fragment, .. } = target.dialect;
        let (keys, sharers) = (32, subgroup / fragment);
        let constants = smallvec![
            ("GROUP", 64 * sharers),
            ("HEAD", head),
            ("KEYS", keys),
            ("HEAD_FRAGMENTS", head / fragment),
            ("BLOCK_FRAGMENTS", keys / fragment),
            ("CHUNKS", head / keys),
            ("SHARE", keys / 4 / sharers),
            ("FETCHES", keys * head / 8 / (64 * sharers)),
        ];
        Some(Self { kernel: COOPERATIVE, constants, queries: 64, turns: 2 })
    }

    /// For a result of so many `columns`.
    pub fn portable(op: &Attention, columns: usize, target: &Target) -> Self {
        let (head_dim, vectors) = (op.key.layout.shape[3], columns.div_ceil(64));
        let queries: usize = op.query.layout.shape[..3].iter().product();
        let is_roomy = target.many_registers && target.workgroup_bytes >= 48 << 10;
        let rows =
            if is_roomy && vectors == 1 && 32 * queries >= target.invocations { 8 } else { 4 };
        let depth = match target.workgroup_bytes >> 10 {
            _ if is_roomy && head_dim > 16 => 8,
            32.. => 4,
            _ => 2,
        };
        let mix_steps = 2 * depth / vectors;
        let constants = smallvec![
            ("GROUP", 128),
            ("ROWS", rows),
            ("QUADS", rows / 4),
            ("VECTORS", vectors),
            ("DEPTH", depth),
            ("FETCHES", depth / 2),
            ("MIX_STEPS", mix_steps),
        ];
        let turns = 3 * (head_dim.div_ceil(4 * depth) + 16 / mix_steps);
        Self { kernel: TILED, constants, queries: 8 * rows, turns }
    }
}

fn in_tiles(op: &Attention, target: &Target) -> Result<Option<Plan>> {
    let [batch, heads, queries, head_dim] = from_fn(|axis| op.query.layout.shape[axis]);
    let [_, key_heads, keys, width] = from_fn(|axis| op.value.layout.shape[axis]);
    if width > WIDEST {
        return Ok(None);
    }
    let mut tiled =
        Tiled::cooperative(op, target).unwrap_or_else(|| Tiled::portable(op, width, target));

    // Every view is over [batch, key heads, heads that share one, rows, columns].
    let of_queries = |view: View| view.with_layout(|layout| by_key_head(layout, key_heads));
    let of_keys = |view: View| view.with_layout(|layout| layout.insert(2, heads / key_heads, 0));
    let output = of_queries(View::written("output", &op.output));
    let mask = op.mask.as_ref().map(|mask| of_queries(View::read("mask", mask)));
    let mask = mask.unwrap_or_else(|| output.absent("mask", DType::F32));
    let seeds = op.seeds.as_ref().map(|seeds| of_queries(View::read("seeds", seeds)));
    let seeds = seeds.unwrap_or_else(|| output.absent("seeds", DType::U32));
    tiled.constants.push(("HIDES", (mask.dtype == DType::Bool).into()));
    let operands = [
        of_keys(View::read("key", &op.key)),
        of_keys(View::read("value", &op.value)),
        of_queries(View::read("query", &op.query)),
    ];
    let operands =
        operands.map(|view| if tiled.kernel == COOPERATIVE { view.in_pairs() } else { view });
    let views = [&operands[..], &[mask, output, seeds]].concat();

    // Launches are cut along the heads and the queries. The keys and the values stay whole.
    let shape = [batch, key_heads, heads / key_heads, queries];
    let cut_axes = |number: usize| if number < 2 { 3 } else { 4 };
    let starts: Vec<_> = (views.iter().enumerate())
        .map(|(number, view)| view.starts(cut_axes(number), &shape))
        .collect();
    let (mut tiling, cost) = (Tiling::new(&shape), keys.saturating_mul(head_dim + width) / 4);
    tiling.bind(&starts, 0..4, target);
    tiling.limit_work(0..4, cost, target);
    if !tiling.binds(&starts, target) || keys.div_ceil(64) * tiled.turns > LOOP_BUDGET {
        return Ok(None);
    }
    let launches = |planner: &mut Planner<'_>| {
        tiling.pieces().try_for_each(|piece| {
            let cut = |(number, view): (usize, &View)| {
                let narrow =
                    |all: Layout, axis| all.narrow(axis, piece.start[axis], piece.shape[axis]);
                view.clone().with_layout(|all| (0..cut_axes(number)).fold(all.clone(), narrow))
            };
            let views: Vec<_> = views.iter().enumerate().map(cut).collect();
            planner.launch(Draft {
                constants: &tiled.constants,
                knows_alignment: true,
                stores_vectors: true,
                arguments: &[
                    ("keys", keys),
                    ("head_dim", head_dim),
                    ("seen_by_first", seen_by_first(op).wrapping_add(piece.start[3])),
                    ("threshold", op.threshold as usize),
                ],
                scalars: &[op.scale],
                groups: piece.shape[..3].iter().product::<usize>()
                    * piece.shape[3].div_ceil(tiled.queries),
                work: piece.shape.iter().product::<usize>() * cost,
                ..Draft::new(tiled.kernel, DType::F32, &views[4].layout.shape, &views)
            })
        })
    };
    Planner::run(target, launches).map(Some)
}

/// A launch with a group for each query and split of the keys, unless that would be too large.
fn decode(op: &Attention, target: &Target) -> Result<Option<Plan>> {
    let [batch, heads, queries, head_dim] = from_fn(|axis| op.query.layout.shape[axis]);
    let [_, key_heads, keys, width] = from_fn(|axis| op.value.layout.shape[axis]);
    let (sharing, groups) = (heads / key_heads, batch * heads * queries);
    let vectors = width.div_ceil(4).next_power_of_two();
    let most_blocks = LOOP_BUDGET / 8 / (head_dim.div_ceil(4) + 2 * vectors);
    let filling =
        if keys > FEW_KEYS { (2 * target.invocations / GROUP).div_ceil(groups) } else { 1 };
    let keys_per_split = keys.div_ceil(filling.min(MOST_SPLITS) * GROUP).min(most_blocks) * GROUP;
    let splits = keys.div_ceil(keys_per_split.max(1));
    let work = groups.saturating_mul(keys).saturating_mul(head_dim + width);
    if vectors > GROUP || most_blocks == 0 || splits > MOST_SPLITS || work > target.launch_work {
        return Ok(None);
    }

    // Every view is over [batch, key heads, heads that share one, queries, rows, columns].
    let by_head = |layout: &Layout| by_key_head(layout, key_heads);
    let of_query = |view: View| view.with_layout(|layout| by_head(layout).insert(4, 1, 0));
    let of_keys = |name, operand: &Operand| {
        let repeated = |layout: &Layout| layout.insert(2, queries, 0).insert(2, sharing, 0);
        View::read(name, operand).with_layout(repeated)
    };
    let query = of_query(View::read("query", &op.query));
    let mask = match &op.mask {
        Some(mask) => View::read("mask", mask).with_layout(|all| by_head(all).insert(5, 1, 0)),
        None => query.absent("mask", DType::F32),
    };
    let hides = mask.dtype == DType::Bool;
    let output = of_query(View::written("output", &op.output));
    let views = [query, of_keys("key", &op.key), of_keys("value", &op.value), mask, output];
    let binds =
        |view: &View| Tiling::new(&view.layout.shape).binds(std::slice::from_ref(view), target);
    if !views.iter().all(binds) {
        return Ok(None);
    }

    let shape = [batch, key_heads, sharing, queries, keys, width];
    let walk = |planner: &mut Planner<'_>, shape: &[usize], views: &[View]| {
        planner.launch(Draft {
            constants: &[("HIDES", hides.into()), ("SPLIT", (splits > 1).into())],
            arguments: &[
                ("queries", queries),
                ("head_dim", head_dim),
                ("vectors", vectors),
                ("seen_by_first", seen_by_first(op)),
                ("splits", splits),
                ("keys_per_split", keys_per_split),
            ],
            scalars: &[op.scale],
            groups: splits * groups,
            work,
            ..Draft::new(DECODE, DType::F32, shape, views)
        })
    };
    let launches = |planner: &mut Planner<'_>| {
        if splits == 1 {
            return walk(planner, &shape, &views);
        }
        let rows = [&[splits], &shape[..4], &[1, width.next_multiple_of(4) + 4]].concat();
        let (partials, mut views) = (planner.scratch("output", DType::F32, &rows), views);
        insert_axis(&mut views[..4], 0, splits);
        let output = std::mem::replace(&mut views[4], partials.clone());
        walk(planner, &[&[splits], &shape[..]].concat(), &views)?;
        merge(planner, &partials, output)
    };
    Planner::run(target, launches).map(Some)
}

/// Makes `output` of the `partials`, whose first axis counts the splits.
fn merge(planner: &mut Planner<'_>, partials: &View, output: View) -> Result<()> {
    let (splits, split_stride) = (partials.layout.shape[0], partials.layout.strides[0]);
    let first = partials.reading("partials").with_layout(|all| all.select(0, 0));
    let views = [View { reach: (splits - 1) as isize * split_stride, ..first }, output];
    let shape = &views[1].layout.shape;
    let vectors = shape[..5].iter().product::<usize>() * shape[5].div_ceil(4);
    planner.launch(Draft {
        arguments: &[("splits", splits), ("split_stride", split_stride as usize)],
        groups: vectors.div_ceil(GROUP),
        work: 16 * vectors * splits,
        ..Draft::new(MERGE, DType::F32, shape, &views)
    })
}
