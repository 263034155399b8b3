//! Tiled products, for GPUs.

use twinsor_core::op::{Fused, Matmul};
use twinsor_core::{DType, Layout};

use super::{LONGEST_SUM, Sizes, factors, in_blocks, sum_dtype};
use crate::Traits;
use crate::launch::Builder;
use crate::plan::{Plan, moves_as_vectors};

/// How a product is shared out. See `lib/tile.cl`.
#[derive(Clone, Copy)]
pub(in crate::plan) struct Tiling {
    /// The rows and columns of a work-group.
    pub tile: [usize; 2],
    /// The rows and columns of a work-item.
    item: [usize; 2],
    pub depth: usize,
    /// The speed that it reaches on a full device, in hundredths of the best.
    speed: usize,
}

/// From the fastest on large products to the most frugal. A work-item of the first has 128 sums,
/// which only NVIDIA's GPUs are known to keep in registers.
const TILINGS: [Tiling; 4] = [
    Tiling { tile: [128, 256], item: [8, 16], depth: 8, speed: 100 },
    Tiling { tile: [128, 128], item: [8, 8], depth: 8, speed: 92 },
    Tiling { tile: [64, 64], item: [4, 4], depth: 16, speed: 62 },
    Tiling { tile: [32, 32], item: [4, 4], depth: 16, speed: 40 },
];

impl Tiling {
    /// The tiling that should finish first, and the depth of one part; or none, if work-groups are
    /// too small for any.
    pub fn choose(traits: &Traits, sizes: Sizes, sum: DType) -> Option<(Self, usize)> {
        if crate::tune("tm", 0) > 0 {
            let t = |n| crate::tune(n, 8);
            let tiling = Self {
                tile: [t("tm"), t("tn")],
                item: [t("im"), t("in")],
                depth: t("tk"),
                speed: 1,
            };
            return Some((
                tiling,
                sizes.depth.div_ceil(crate::tune("parts", 1)).next_multiple_of(tiling.depth),
            ));
        }
        let bytes = sum.bits() / 8;
        let sums_bytes = if traits.nvidia.is_some() { 512 } else { 256 };
        let possible = TILINGS.into_iter().filter(|tiling| {
            let local = 2 * tiling.depth * (tiling.tile[0] + tiling.tile[1] + 8) * bytes;
            tiling.group() <= traits.max_group
                && local <= traits.local_memory
                && tiling.item[0] * tiling.item[1] * bytes <= sums_bytes
        });
        let fewest = sizes.depth.div_ceil(LONGEST_SUM);
        let splits = |tiling: Self| {
            let parts = (0..7).map(move |doublings| fewest << doublings);
            parts.map(move |parts| {
                (tiling, sizes.depth.div_ceil(parts).next_multiple_of(tiling.depth))
            })
        };
        possible.flat_map(splits).min_by_key(|&(tiling, span)| tiling.cost(traits, sizes, span))
    }

    /// An estimate of the time that it takes, in multiply-adds of one compute unit.
    fn cost(self, traits: &Traits, sizes: Sizes, span: usize) -> u128 {
        // A launch takes about as long as this many, and moving an element through memory as this.
        const LAUNCH: u128 = 600_000;
        const ELEMENT: u128 = 40;
        let [rows, columns] = self.tile;
        let parts = sizes.depth.div_ceil(span);
        let tiles = sizes.batches * sizes.rows.div_ceil(rows) * sizes.columns.div_ceil(columns);
        let waves = (tiles * parts).div_ceil(traits.compute_units) as u128;
        let work = waves * (rows * columns * (span + 32)) as u128 * 100 / self.speed as u128;
        // However idle the device is, each slab waits for memory once.
        let waiting = (span / self.depth) as u128 * 80_000;
        let stored = (sizes.batches * sizes.rows * sizes.columns) as u128 * parts as u128;
        let splitting = LAUNCH + 2 * ELEMENT * stored / traits.compute_units as u128;
        work.max(waiting) + if parts > 1 { splitting } else { 0 }
    }

    pub fn group(self) -> usize {
        self.tile[0] / self.item[0] * (self.tile[1] / self.item[1])
    }

    /// Defines what `lib/tile.cl` needs.
    pub fn define(self, launch: &mut Builder, epilogue: &Fused) {
        launch.define("TILE_ROWS", self.tile[0]).define("TILE_COLUMNS", self.tile[1]);
        launch.define("ITEM_ROWS", self.item[0]).define("ITEM_COLUMNS", self.item[1]);
        launch.define("DEPTH", self.depth).define("LANES", 4);
        launch.define("ROLLED", epilogue.expr.nodes.len() > crate::tune("rolled", 1));
    }
}

/// How `lib/factor.cl` should load a factor: whether along the depth, and how many elements at once.
pub(in crate::plan) fn loading(
    layout: &Layout,
    depth_axis: usize,
    line_axis: usize,
) -> (bool, usize) {
    let distance = |axis: usize| layout.strides[axis].unsigned_abs().wrapping_sub(1);
    let along_depth = distance(depth_axis) < distance(line_axis);
    let dense = moves_as_vectors(layout, if along_depth { depth_axis } else { line_axis }, 4);
    (along_depth, if dense { 4 } else { 1 })
}

impl Plan {
    /// Says whether the device can run it.
    pub(super) fn matmul_tiles(&mut self, op: &Matmul) -> bool {
        let (sizes, sum) = (Sizes::of(op), sum_dtype(op));
        let Some((tiling, span)) = Tiling::choose(&self.traits, sizes, sum) else { return false };
        let Sizes { rows, columns, depth, .. } = sizes;
        let row_axis = op.output.layout.rank() - 2;
        let left = loading(&op.lhs.layout, row_axis + 1, row_axis);
        let right = loading(&op.rhs.layout, row_axis, row_axis + 1);

        self.in_parts(
            &op.epilogue,
            &op.output,
            sum,
            depth.div_ceil(span),
            |plan, epilogue, output| {
                let (grid, group) =
                    (in_blocks(output, tiling.tile[0], tiling.tile[1]), tiling.group());
                plan.launch(
                    "matmul_tiles",
                    group,
                    grid.iter().product::<usize>() * group,
                    |launch| {
                        tiling.define(launch, epilogue);
                        launch.define("LHS_ALONG_DEPTH", left.0).define("LHS_WIDTH", left.1);
                        launch.define("RHS_ALONG_DEPTH", right.0).define("RHS_WIDTH", right.1);
                        factors(launch.shape(&grid).counts([rows, columns, depth, span]), op, span);
                        launch.fused(epilogue, std::slice::from_ref(output), Layout::clone);
                    },
                );
            },
        );
        true
    }
}
