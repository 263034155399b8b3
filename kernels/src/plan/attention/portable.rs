//! Flash attention in OpenCL C 1.2.

use twinsor_core::DType;
use twinsor_core::op::{Attention, AttentionBackward};

use super::{Gradient, MOST_SPLITS, Walk, are_dense, sharing, sizes};
use crate::Family;
use crate::launch::{Builder, Team};
use crate::plan::{Plan, Tiling, loading};

/// With fewer, tiles would be mostly empty.
const FEWEST_QUERIES: usize = 8;
/// The rows times their length that one work-group walks at most, where loops may be cut short.
const LONGEST_WALK: usize = 1 << 17;
/// Each block of a result's columns finds the scores again, so wider heads are better composed.
const WIDEST: usize = 128;
/// In decoding, a work-group walks so many blocks of keys in about the time of the launch that would merge splits.
const FEW_BLOCKS: usize = 4;

impl Plan {
    pub(super) fn attention_portable(&mut self, op: &Attention) {
        let [queries, keys, head_dim, value_dim] = sizes(op);
        if queries < FEWEST_QUERIES && op.seeds.is_none() {
            return self.attention_decode(op);
        }
        let has_tiles = self.traits.usable_family() == Family::Tiles;
        if value_dim > WIDEST
            || !self.can_walk(keys * head_dim.max(value_dim))
            || op.seeds.is_some() && !has_tiles
        {
            return;
        }
        if !has_tiles {
            return self.attention_registers(op);
        }
        let Some(tiling) = self.attention_tiling(op) else { return };
        let loaders = [(&op.query, 3), (&op.key, 3), (&op.value, 2)]
            .map(|(it, k_axis)| loading(&it.layout, k_axis, 5 - k_axis));
        self.attend(tiled("attention_tiles", tiling), op, 1, |launch| {
            define_tiles(launch, tiling, loaders)
        });
    }

    pub(super) fn attention_backward_tiles(&mut self, op: &AttentionBackward) {
        let forward = &op.forward;
        let [queries, keys, head_dim, value_dim] = sizes(forward);
        let (width, walked) = (head_dim.max(value_dim), keys.max(sharing(forward) * queries));
        if width > WIDEST
            || self.traits.usable_family() != Family::Tiles
            || !self.can_walk(2 * walked * width)
        {
            return;
        }
        let Some(tiling) = self.attention_tiling(forward) else { return };
        // Every loader takes two or more of the operands.
        let lanes = if are_dense([&forward.query, &forward.key, &forward.value, op.gradient()], 4) {
            4
        } else {
            1
        };
        let (loaders, statistics) =
            ([(true, lanes), (true, lanes), (false, lanes)], self.statistics(op));
        for (name, gradient) in [
            ("attention_queries_tiles", Gradient::OfQueries),
            ("attention_keys_tiles", Gradient::OfKeys),
        ] {
            self.differentiate((tiled(name, tiling), gradient), op, &statistics, |launch| {
                define_tiles(launch, tiling, loaders)
            });
        }
    }

    fn can_walk(&self, elements: usize) -> bool {
        self.traits.is_roomy() || elements <= LONGEST_WALK
    }

    fn attention_tiling(&self, op: &Attention) -> Option<Tiling> {
        let queries = op.query.layout.shape[..3].iter().product();
        Tiling::for_attention(&self.traits, self.variant, queries, sizes(op)[3])
    }

    fn attention_registers(&mut self, op: &Attention) {
        let group = self.traits.group(0).min(64);
        let columns = if self.traits.registers >= 128 && sizes(op)[3] > 32 { 64 } else { 32 };
        let subgroups = self.take_subgroups();
        let walk = Walk {
            name: "attention_registers",
            team: Team::covering(group, group),
            block: [group, columns],
        };
        self.attend(walk, op, 1, |launch| {
            launch.define("LANES", 4).define("COLUMNS", columns).shuffling(subgroups);
            launch.define("DENSE", are_dense([&op.query, &op.key, &op.value], 4));
        });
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
        self.attend(
            Walk { name: "attention_decode", team, block: [1, 4 * side_by_side] },
            op,
            splits,
            |launch| {
                launch
                    .define("LANES", 4)
                    .define("DENSE", are_dense([&op.query, &op.key, &op.value], 4));
            },
        );
    }
}

fn tiled(name: &'static str, tiling: Tiling) -> Walk {
    Walk { name, team: Team::covering(tiling.group(), tiling.group()), block: tiling.tile }
}

/// Defines what `lib/attention_tiles.cl` needs, with the [`loading`] of each of its `loaders`.
fn define_tiles(launch: &mut Builder, tiling: Tiling, loaders: [(bool, usize); 3]) {
    tiling.define(launch.define("SUM", DType::F32), false);
    let names = [
        ["QUERY_K_MAJOR", "QUERY_WIDTH"],
        ["KEY_K_MAJOR", "KEY_WIDTH"],
        ["VALUE_K_MAJOR", "VALUE_WIDTH"],
    ];
    for ([k_major, width], how) in names.into_iter().zip(loaders) {
        launch.define(k_major, how.0).define(width, how.1);
    }
}
