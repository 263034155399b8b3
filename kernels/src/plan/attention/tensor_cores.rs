//! Flash attention in f16 and bf16 on NVIDIA's tensor cores. See `lib/nvidia/flash.cl`.

use twinsor_core::DType;
use twinsor_core::op::{Attention, AttentionBackward, Operand};

use super::{Gradient, MOST_SPLITS, Walk, are_dense, by_key_head, sharing, sizes};
use crate::VendorPath;
use crate::launch::{Builder, Team};
use crate::plan::{Plan, viewed};

const GROUP: usize = 128;
/// The walked rows of a stage.
const BLOCK: usize = 64;
/// A work-group walks so many blocks in about the time of the launch that would merge splits.
const FEW_BLOCKS: usize = 12;

/// The shape of a kernel.
#[derive(Clone, Copy)]
struct Flash {
    dtype: DType,
    is_hopper: bool,
    head: usize,
    columns: usize,
    strips: usize,
    /// The bytes of local memory that the stages may take.
    memory: usize,
}

impl Flash {
    fn walk(self, name: &'static str) -> Walk {
        Walk {
            name,
            team: Team::covering(GROUP, GROUP),
            block: [GROUP / 2 * self.strips, self.columns],
        }
    }

    /// Defines what a kernel needs whose stages have so many `more_bytes` than their two blocks.
    fn define(self, launch: &mut Builder, second_block: usize, more_bytes: usize) {
        let stage = (self.head.next_multiple_of(64) + second_block) * 2 * BLOCK + more_bytes;
        launch
            .define("HEAD", self.head)
            .define("COLUMNS", self.columns)
            .define("STRIPS", self.strips);
        launch.define("STAGES", (self.memory / stage).clamp(1, 3)).define("HOPPER", self.is_hopper);
        launch.define("IS_BF16", self.dtype == DType::BF16);
    }
}

impl Plan {
    /// The smallest kernel for an attention with heads of up to `widest`, if it can take one of the paths: Hopper's, or the other.
    fn flash(
        &mut self,
        op: &Attention,
        widest: usize,
        [hopper, other]: [VendorPath; 2],
    ) -> Option<Flash> {
        let ([.., head_dim, value_dim], dtype) = (sizes(op), op.query.dtype);
        let suits = dtype.bits() == 16
            && are_dense([&op.query, &op.key, &op.value], 8)
            && head_dim.max(value_dim) <= widest;
        if !suits || self.variant.is_some() || self.traits.max_group < GROUP {
            return None;
        }
        let is_hopper = self.takes(hopper);
        let (head, columns) =
            (head_dim.next_multiple_of(16), value_dim.next_multiple_of(64).min(128));
        (is_hopper || self.takes(other)).then_some(Flash {
            dtype,
            is_hopper,
            head,
            columns,
            strips: 1,
            // That leaves room for two work-groups on a compute unit.
            memory: if is_hopper { 100 << 10 } else { 48 << 10 },
        })
    }

    /// Says whether the attention is one for these kernels.
    pub(super) fn attention_tensor_cores(&mut self, op: &Attention) -> bool {
        let paths = [VendorPath::HopperAttention, VendorPath::Attention];
        let Some(mut flash) = self.flash(op, 256, paths) else { return false };
        let op = &heads_as_queries(op);
        let [queries, keys, ..] = sizes(op);
        let groups = op.query.layout.shape[..2].iter().product::<usize>() * queries.div_ceil(64);
        if groups >= 4 * self.traits.compute_units && queries > 64 {
            let widest = flash.head.max(flash.columns);
            if flash.is_hopper && widest <= 128 {
                // A third work-group on a compute unit hides more latency than a third stage.
                flash.memory = 70 << 10;
            } else if widest <= 64 && self.traits.registers >= 255 {
                // Twice the queries halve the traffic of keys.
                flash.strips = 2;
            }
        }
        let blocks = keys.div_ceil(BLOCK);
        let filling =
            (2 * self.traits.compute_units / groups).min(blocks / 4).clamp(1, MOST_SPLITS);
        let splits = if blocks > FEW_BLOCKS { filling } else { 1 };
        self.attend(flash.walk("attention_tensor_cores"), op, splits, |launch| {
            flash.define(launch, flash.columns, 0)
        });
        true
    }

    /// Says whether the gradients are ones for these kernels.
    pub(super) fn attention_backward_tensor_cores(&mut self, op: &AttentionBackward) -> bool {
        let forward = &op.forward;
        let paths = [VendorPath::HopperAttentionBackward, VendorPath::AttentionBackward];
        let widest = if self.traits.vendor_paths.contains(paths[0]) { 256 } else { 128 };
        let Some(mut flash) =
            are_dense([op.gradient()], 8).then(|| self.flash(forward, widest, paths)).flatten()
        else {
            return false;
        };
        let head = flash.head.max(sizes(forward)[3].next_multiple_of(16));
        (flash.head, flash.columns) = (head, head.next_multiple_of(64));
        if head > 128 {
            // Two stages, beside the own rows.
            flash.memory = 130 << 10;
        }
        let statistics = self.statistics(op);
        let walk = (flash.walk("attention_queries_tensor_cores"), Gradient::OfQueries);
        self.differentiate(walk, op, &statistics, |launch| flash.define(launch, flash.columns, 0));

        let passes: &[_] =
            if head <= 64 { &[[true, true]] } else { &[[true, false], [false, true]] };
        for &[of_keys, of_values] in passes {
            self.differentiate(
                (flash.walk("attention_keys_tensor_cores"), Gradient::OfKeys),
                op,
                &statistics,
                |launch| {
                    flash.define(
                        launch.define("OF_KEYS", of_keys).define("OF_VALUES", of_values),
                        flash.columns,
                        16 * BLOCK,
                    );
                },
            );
        }
        true
    }
}

/// In decoding, the heads that share their keys become the queries of one head, which reads those once.
fn heads_as_queries(op: &Attention) -> Attention {
    if sizes(op)[0] > 1 || sharing(op) == 1 || op.diagonal.is_some() {
        return op.clone();
    }
    let folded = |operand: &Operand| viewed(operand, by_key_head(operand, op).select(3, 0));
    Attention {
        query: folded(&op.query),
        mask: op.mask.as_ref().map(folded),
        seeds: op.seeds.as_ref().map(folded),
        output: folded(&op.output),
        ..op.clone()
    }
}
