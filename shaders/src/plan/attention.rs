//! Attention from a few queries. With more, the core's composition fills the tiles of its products.

use std::array::from_fn;

use twinsor_core::dtype::widened;
use twinsor_core::op::{Attention, Operand};
use twinsor_core::{DType, Layout, Result};

use super::{GROUP, LOOP_BUDGET};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::View;
use crate::{Plan, Target};

const DECODE: Kernel = kernel!("attention_decode": "attention_decode");

const MOST_QUERIES: usize = 7;

/// Plans an [`Attention`], unless it is too large for one launch with a group for each query.
pub fn attention(op: &Attention, target: &Target) -> Result<Option<Plan>> {
    let [batch, heads, queries, head_dim] = from_fn(|axis| op.query.layout.shape[axis]);
    let [_, key_heads, keys, width] = from_fn(|axis| op.value.layout.shape[axis]);
    let (sharing, groups) = (heads / key_heads, batch * heads * queries);
    let vectors = width.div_ceil(4).next_power_of_two();
    let turns = keys.div_ceil(GROUP) * (head_dim.div_ceil(4) + 2 * vectors);
    let work = groups.saturating_mul(keys).saturating_mul(head_dim + width);
    let is_small = queries <= MOST_QUERIES && vectors <= GROUP && turns <= LOOP_BUDGET / 8;
    if !is_small || work > target.launch_work || widened(op.query.dtype) != DType::F32 {
        return Ok(None);
    }

    // Every view is over [batch, key heads, heads that share one, queries, rows, columns].
    let by_head = |layout: &Layout| {
        let shared = layout.slice(1, 0, key_heads, sharing as isize);
        shared.insert(2, sharing, layout.strides[1])
    };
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

    let seen_by_first = op.diagonal.map_or(keys, |diagonal| (diagonal + 1) as usize);
    let shape = [batch, key_heads, sharing, queries, keys, width];
    let draft = Draft {
        constants: &[("HIDES", hides.into())],
        arguments: &[
            ("queries", queries),
            ("head_dim", head_dim),
            ("vectors", vectors),
            ("seen_by_first", seen_by_first),
        ],
        scalars: &[op.scale],
        groups,
        work,
        ..Draft::new(DECODE, DType::F32, &shape, &views)
    };
    Planner::run(target, |planner| planner.launch(draft)).map(Some)
}
