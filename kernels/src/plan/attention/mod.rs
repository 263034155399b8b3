//! Flash attention and its backward pass, for GPUs. `lib/attention.cl` describes them.
//!
//! The core's composition is left a CPU and f64; and on a device that does not share through local memory, a few queries,
//! dropout and the backward pass.

mod portable;
mod tensor_cores;

use twinsor_core::dtype::widened;
use twinsor_core::op::{Attention, AttentionBackward, Operand};
use twinsor_core::{DType, Layout};

use super::{Plan, moves_as_vectors};
use crate::Variant;
use crate::launch::{Builder, Team};
use crate::work::{self, Work};

const MOST_SPLITS: usize = 128;

/// A kernel of `lib/attention.cl`, and how its work-groups cover their result.
#[derive(Clone, Copy)]
struct Walk {
    name: &'static str,
    /// A work-group holds as many teams as their spacing leaves room for.
    team: Team,
    /// The rows and the columns of a work-group.
    block: [usize; 2],
}

/// One of the two walks of the backward pass.
#[derive(Clone, Copy, PartialEq)]
enum Gradient {
    OfQueries,
    OfKeys,
}

impl Plan {
    /// Adds an attention, if there is a kernel for it.
    pub fn attention(&mut self, op: &Attention) {
        if self.may_attend(op) && !self.attention_tensor_cores(op) {
            self.attention_portable(op);
        }
    }

    /// Adds the gradients of an attention, if there are kernels for them.
    pub fn attention_backward(&mut self, op: &AttentionBackward) {
        if self.may_attend(&op.forward) && !self.attention_backward_tensor_cores(op) {
            self.attention_backward_tiles(op);
        }
    }

    fn may_attend(&self, op: &Attention) -> bool {
        !self.traits.is_cpu()
            && self.variant != Some(Variant::Composed)
            && widened(op.query.dtype) == DType::F32
    }

    /// Adds a forward `walk`, whose keys are in so many `splits`, and what then merges those.
    fn attend(
        &mut self,
        walk: Walk,
        op: &Attention,
        splits: usize,
        define: impl FnOnce(&mut Builder),
    ) {
        let ([queries, _, _, value_dim], shape) = (sizes(op), &op.output.layout.shape);
        let statistics = value_dim.next_multiple_of(4);
        let partials = (splits > 1).then(|| {
            self.temporary(&[splits, shape[0], shape[1], queries, statistics + 4], DType::F32)
        });
        let walked =
            Attention { output: partials.clone().unwrap_or(op.output.clone()), ..op.clone() };
        self.walk(walk, &walked, [sharing(op), queries, value_dim], |launch| {
            launch
                .define("BACKWARD", false)
                .define("SPLIT", splits > 1)
                .define("RESULT", walked.output.dtype);
            define(launch);
        });
        let (Some(partials), elements) = (partials, op.output.layout.numel()) else { return };
        self.launch("attention_merge", self.traits.group(0).min(64), elements, |launch| {
            launch.define("DTYPE", op.output.dtype).shape(shape).counts([elements, splits]);
            launch
                .stride(partials.layout.strides[0])
                .counts([statistics])
                .reaches(partials.layout.numel());
            launch.buffer(partials.slot).layout(&partials.layout.select(0, 0)).operand(&op.output);
        });
    }

    /// What the first walk of a backward pass saves for the second.
    fn statistics(&mut self, op: &AttentionBackward) -> Operand {
        self.temporary(&[&op.forward.query.layout.shape[..3], &[4]].concat(), DType::F32)
    }

    /// Adds a backward `walk`.
    fn differentiate(
        &mut self,
        (walk, gradient): (Walk, Gradient),
        op: &AttentionBackward,
        statistics: &Operand,
        define: impl FnOnce(&mut Builder),
    ) {
        let (forward, [of_query, of_key, of_value]) = (&op.forward, &op.outputs);
        let [queries, keys, head_dim, value_dim] = sizes(forward);
        let (covered, results, buffers) = match gradient {
            Gradient::OfQueries => (
                [sharing(forward), queries, head_dim],
                [of_query; 2],
                [&op.mean, statistics, of_query],
            ),
            Gradient::OfKeys => (
                [1, keys, head_dim.max(value_dim)],
                [of_key, of_value],
                [statistics, of_key, of_value],
            ),
        };
        self.walk(walk, forward, covered, |launch| {
            launch
                .define("BACKWARD", true)
                .define("RESULT", of_query.dtype)
                .counts([sharing(forward)]);
            for operand in [&op.mean, statistics].into_iter().chain(results) {
                launch.layout(&by_key_head(operand, forward));
            }
            define(buffers.iter().fold(launch, |launch, operand| launch.buffer(operand.slot)));
        });
    }

    /// Adds a launch that covers so many heads, rows and columns for each key head. The output may have an outer axis of
    /// splits.
    fn walk(
        &mut self,
        walk: Walk,
        op: &Attention,
        [heads, rows, columns]: [usize; 3],
        define: impl FnOnce(&mut Builder),
    ) {
        let Walk { name, team, block } = walk;
        let ([queries, keys, head_dim, value_dim], group) = (sizes(op), team.size * team.spacing);
        let splits = &op.output.layout.shape[..op.output.layout.rank() - 4];
        let blocks = [heads, rows.div_ceil(block[0]), columns.div_ceil(block[1])];
        let grid = [splits, &op.key.layout.shape[..2], &blocks].concat();
        self.launch(name, group, grid.iter().product::<usize>() * group, |launch| {
            // What a launch does not use still has to be some buffer.
            let mask = op.mask.as_ref().unwrap_or(&op.query);
            launch.define("DTYPE", op.query.dtype).define("MASKED", op.mask.is_some());
            let seeds = op.seeds.as_ref().unwrap_or(&op.query);
            launch.define("DROPS", op.seeds.is_some());
            launch.define("MASK", mask.dtype).define("MASK_HIDES", mask.dtype == DType::Bool);
            launch.shape(&grid).counts([queries, keys, head_dim, value_dim, op.threshold as usize]);
            launch.stride(op.diagonal.unwrap_or(keys as isize)).number(op.scale);
            for operand in [&op.query, &op.key, &op.value, &op.output, mask, seeds] {
                launch.buffer(operand.slot).layout(&by_key_head(operand, op));
            }
            define(launch.team(team));
        });
    }
}

/// The numbers of queries and of keys, and the dimensions of a head for keys and for values.
fn sizes(op: &Attention) -> [usize; 4] {
    let (query, value) = (&op.query.layout.shape, &op.value.layout.shape);
    [query[2], value[2], query[3], value[3]]
}

/// The heads that share a key head.
fn sharing(op: &Attention) -> usize {
    op.query.layout.shape[1] / op.key.layout.shape[1]
}

/// An operand's layout, with its heads as the key heads and then those that share one.
fn by_key_head(Operand { layout, .. }: &Operand, op: &Attention) -> Layout {
    let (heads, key_heads, sharing) = (layout.rank() - 3, op.key.layout.shape[1], sharing(op));
    match layout.shape[heads] == key_heads {
        true => layout.insert(heads + 1, sharing, 0),
        false => layout.slice(heads, 0, key_heads, sharing as isize).insert(
            heads + 1,
            sharing,
            layout.strides[heads],
        ),
    }
}

/// Whether the rows of these `operands` are whole, aligned vectors of `lanes`.
fn are_dense<const N: usize>(operands: [&Operand; N], lanes: usize) -> bool {
    operands.iter().all(|it| moves_as_vectors(&it.layout, 3, lanes))
}

impl Work for Attention {
    fn work(&self) -> u64 {
        let keys = self.key.layout.shape[2];
        work::over(&self.query, keys).saturating_add(work::over(&self.output, keys))
    }
}

impl Work for AttentionBackward {
    fn work(&self) -> u64 {
        self.forward.work().saturating_mul(4)
    }
}
