//! Flash attention, for GPUs.
//!
//! The core's composition is left a CPU, f64, and a few queries on a device that does not share through local memory.

use twinsor_core::dtype::widened;
use twinsor_core::op::{Attention, Operand};
use twinsor_core::{DType, Layout};

use super::matmul::{Tiling, loading};
use super::{Plan, moves_as_vectors};
use crate::launch::{Builder, Team};
use crate::work::{self, Work};
use crate::{Family, Variant, VendorPath};

/// With fewer, tiles would be mostly empty.
const FEWEST_QUERIES: usize = 8;
/// The keys times the head's dimension that one work-group walks at most, where loops may be cut short.
const LONGEST_WALK: usize = 1 << 17;
/// In decoding, a work-group walks so many blocks of keys in about the time of the launch that would merge splits.
const FEW_BLOCKS: usize = 4;
const MOST_SPLITS: usize = 128;

impl Plan {
    /// Adds an attention, if there is a kernel for it.
    pub fn attention(&mut self, op: &Attention) {
        let [queries, keys, head_dim, value_dim] = sizes(op);
        let dtype = op.query.dtype;
        let is_composed = self.traits.is_cpu() || self.variant == Some(Variant::Composed);
        if is_composed || widened(dtype) != DType::F32 {
            return;
        }
        if queries < FEWEST_QUERIES {
            return self.attention_decode(op);
        }
        let head = head_dim.max(value_dim).next_power_of_two().max(64);
        let group = 128;
        let fits = head <= 128 && group <= self.traits.max_group;
        if dtype.bits() == 16
            && is_dense(op, 8)
            && fits
            && self.variant.is_none()
            && self.takes(VendorPath::Attention)
        {
            // Two strips take every register that there is.
            let strips = if self.traits.registers >= 255 { 128 / head } else { 1 };
            return self.attend(
                "attention_tensor_cores",
                Team::covering(group, group),
                [group / 2 * strips, head],
                op,
                |launch| {
                    launch
                        .define("HEAD", head)
                        .define("STRIPS", strips)
                        .define("IS_BF16", dtype == DType::BF16);
                },
            );
        }

        let walk_is_short =
            self.traits.is_roomy() || keys * head_dim.max(value_dim) <= LONGEST_WALK;
        if value_dim > 128 || !walk_is_short {
            return;
        }
        if self.traits.usable_family() != Family::Tiles {
            return self.attention_registers(op);
        }
        let heads: usize = op.query.layout.shape[..2].iter().product();
        let tiling = Tiling::for_attention(&self.traits, self.variant, heads * queries, value_dim);
        let Some(tiling) = tiling else { return };
        let team = Team::covering(tiling.group(), tiling.group());
        self.attend("attention_tiles", team, tiling.tile, op, |launch| {
            tiling.define(launch.define("SUM", DType::F32), false);
            for ([k_major, vector_width], operand, k_axis) in [
                (["QUERY_K_MAJOR", "QUERY_WIDTH"], &op.query, 3),
                (["KEY_K_MAJOR", "KEY_WIDTH"], &op.key, 3),
                (["VALUE_K_MAJOR", "VALUE_WIDTH"], &op.value, 2),
            ] {
                let how = loading(&operand.layout, k_axis, 5 - k_axis);
                launch.define(k_major, how.0).define(vector_width, how.1);
            }
        });
    }

    fn attention_registers(&mut self, op: &Attention) {
        let group = self.traits.group(0).min(64);
        let columns = if self.traits.registers >= 128 && sizes(op)[3] > 32 { 64 } else { 32 };
        let subgroups = self.take_subgroups();
        self.attend(
            "attention_registers",
            Team::covering(group, group),
            [group, columns],
            op,
            |launch| {
                launch
                    .define("LANES", 4)
                    .define("COLUMNS", columns)
                    .define("DENSE", is_dense(op, 4));
                launch.shuffling(subgroups);
            },
        );
    }

    /// It has a work-group for each query and split of the keys, and so is only for a device whose teams can be that
    /// large.
    fn attention_decode(&mut self, op: &Attention) {
        let [_, keys, head_dim, value_dim] = sizes(op);
        let (group, shape) = (self.traits.group(28), &op.output.layout.shape);
        let (blocks, most_blocks) = (keys.div_ceil(group), (2048 / head_dim.max(value_dim)).max(1));
        let filling = (self.traits.busy_items() / group).div_ceil(shape[..3].iter().product());
        let wanted = if blocks > FEW_BLOCKS { filling.min(blocks).min(MOST_SPLITS) } else { 1 };
        let splits = wanted.max(blocks.div_ceil(most_blocks));
        if splits > MOST_SPLITS
            || head_dim.max(value_dim) > 2048
            || self.traits.largest_team(group, true) < group
        {
            return;
        }
        let side_by_side = value_dim.div_ceil(4).next_power_of_two().min(group);
        let team = Team { size: group / side_by_side, spacing: side_by_side };
        let decode = |plan: &mut Self, op: &Attention| {
            plan.attend("attention_decode", team, [1, 4 * side_by_side], op, |launch| {
                launch
                    .define("LANES", 4)
                    .define("DENSE", is_dense(op, 4))
                    .define("SPLIT", splits > 1);
            });
        };
        if splits == 1 {
            return decode(self, op);
        }
        let statistics = value_dim.next_multiple_of(4);
        let partials =
            self.temporary(&[splits, shape[0], shape[1], shape[2], statistics + 4], DType::F32);
        decode(self, &Attention { output: partials.clone(), ..op.clone() });
        let elements = op.output.layout.numel();
        self.launch("attention_merge", group.min(64), elements, |launch| {
            launch.define("DTYPE", op.output.dtype).shape(shape).counts([elements, splits]);
            launch
                .stride(partials.layout.strides[0])
                .counts([statistics])
                .reaches(partials.layout.numel());
            launch.buffer(partials.slot).layout(&partials.layout.select(0, 0)).operand(&op.output);
        });
    }

    /// Adds a kernel of `lib/attention.cl`, whose work-groups each compute a `block` of the output, and
    /// hold as many teams as the spacing of `team` leaves room for. The output may have an outer axis of splits.
    fn attend(
        &mut self,
        name: &'static str,
        team: Team,
        block: [usize; 2],
        op: &Attention,
        define: impl FnOnce(&mut Builder),
    ) {
        let [queries, keys, head_dim, value_dim] = sizes(op);
        let group = team.size * team.spacing;
        let (batch, key_heads) = (op.key.layout.shape[0], op.key.layout.shape[1]);
        let sharing = op.query.layout.shape[1] / key_heads;
        let splits = &op.output.layout.shape[..op.output.layout.rank() - 4];
        let blocks =
            [batch, key_heads, sharing, queries.div_ceil(block[0]), value_dim.div_ceil(block[1])];
        let grid = [splits, &blocks].concat();
        let by_key_head = |Operand { layout, .. }: &Operand| -> Layout {
            let heads = layout.rank() - 3;
            match layout.shape[heads] == key_heads {
                true => layout.insert(heads + 1, sharing, 0),
                false => {
                    let grouped = layout.slice(heads, 0, key_heads, sharing as isize);
                    grouped.insert(heads + 1, sharing, layout.strides[heads])
                }
            }
        };
        self.launch(name, group, grid.iter().product::<usize>() * group, |launch| {
            // What a launch does not use still has to be some buffer.
            let mask = op.mask.as_ref().unwrap_or(&op.query);
            launch.define("DTYPE", op.query.dtype).define("MASKED", op.mask.is_some());
            launch.define("MASK", mask.dtype).define("MASK_HIDES", mask.dtype == DType::Bool);
            launch.shape(&grid).counts([queries, keys, head_dim, value_dim]);
            launch.stride(op.diagonal.unwrap_or(keys as isize)).number(op.scale);
            for operand in [&op.query, &op.key, &op.value, &op.output, mask] {
                launch.buffer(operand.slot).layout(&by_key_head(operand));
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

/// Whether the rows of the query, the key and the value are whole, aligned vectors of `lanes`.
fn is_dense(op: &Attention, lanes: usize) -> bool {
    [&op.query, &op.key, &op.value].iter().all(|it| moves_as_vectors(&it.layout, 3, lanes))
}

impl Work for Attention {
    fn work(&self) -> u64 {
        let keys = self.key.layout.shape[2];
        work::over(&self.query, keys).saturating_add(work::over(&self.output, keys))
    }
}
