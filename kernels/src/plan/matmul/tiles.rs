//! Tiled products, for GPUs.

use twinsor_core::dtype::widened;
use twinsor_core::op::Matmul;
use twinsor_core::{DType, Layout};

use super::{Epilogue, LONGEST_SUM, Sizes, factors, in_blocks, sum_dtype};
use crate::launch::Builder;
use crate::plan::{Plan, moves_as_vectors};
use crate::{Traits, VendorPath};

/// How a product is shared out. See `lib/tile.cl`.
#[derive(Clone, Copy)]
pub(in crate::plan) struct Tiling {
    /// The rows and columns of a work-group.
    pub tile: [usize; 2],
    /// The rows and columns of a work-item.
    item: [usize; 2],
    depth: usize,
    /// Its speed on a large product, in hundredths of the first's, as measured on an H200.
    speed: usize,
    /// The 16-bit dtype of both factors, if it multiplies on tensor cores.
    tensor_cores: Option<DType>,
}

const LARGE: Tiling =
    Tiling { tile: [128, 128], item: [16, 8], depth: 8, speed: 100, tensor_cores: None };
const MEDIUM: Tiling = Tiling { tile: [64, 64], item: [8, 8], speed: 89, ..LARGE };
const SPREAD: Tiling = Tiling { item: [4, 4], depth: 16, speed: 68, ..MEDIUM };
const SMALL: Tiling = Tiling { tile: [32, 32], speed: 50, ..SPREAD };

impl Tiling {
    /// The tiling of `attention_tiles.cl`, which holds two tiles of sums and 20 KiB beside the slabs.
    /// There are `queries` in all heads together.
    pub fn for_attention(traits: &Traits, queries: usize, width: usize) -> Option<Self> {
        let fills_tiles = queries >= MEDIUM.tile[0] * traits.compute_units && width > SMALL.tile[1];
        let tiling = if traits.roomy && fills_tiles { MEDIUM } else { SMALL };
        let weights = 4 * (tiling.tile[0] + 4) * (tiling.tile[1] + tiling.tile[1] / tiling.item[1]);
        tiling.fits(traits, DType::F32, weights).then_some(tiling)
    }

    /// Whether the device can run it, with `more_local` bytes of local memory beside the slabs.
    fn fits(self, traits: &Traits, sum: DType, more_local: usize) -> bool {
        let (lines, bytes) = (self.tile[0] + self.tile[1], sum.bits() / 8);
        let slabs = match self.tensor_cores {
            Some(_) => lines * (self.depth + 8) * 2,
            None => (lines + 8) * self.depth * bytes,
        };
        self.group() <= traits.max_group
            && 2 * slabs + more_local <= traits.local_memory
            && self.item[0] * self.item[1] * bytes <= if traits.roomy { 512 } else { 256 }
    }

    /// The depth of a part with which it should finish first, and an estimate of that time, in
    /// multiply-adds of one compute unit.
    fn best_split(self, traits: &Traits, sizes: Sizes) -> (usize, f32) {
        // A launch takes about as long as this many, and moving an element through memory as this.
        const LAUNCH: f32 = 1_800_000.0;
        const ELEMENT: f32 = 40.0;
        let [rows, columns] = self.tile;
        let tiles = sizes.batches * sizes.rows.div_ceil(rows) * sizes.columns.div_ceil(columns);
        let (units, group) = (traits.compute_units as f32, self.group() as f32);
        let each = (self.item[0] * self.item[1]) as f32 * 100.0 / self.speed as f32;
        let stored = (sizes.batches * sizes.rows * sizes.columns) as f32;

        let (fewest, mut best) = (sizes.depth.div_ceil(LONGEST_SUM), (0, f32::INFINITY));
        for doublings in 0..8 {
            let slabs = sizes.depth.div_ceil((fewest << doublings) * self.depth);
            let parts = sizes.depth.div_ceil(slabs * self.depth) as f32;
            let splitting =
                if parts > 1.0 { LAUNCH + 2.0 * ELEMENT * stored * parts / units } else { 0.0 };
            if splitting >= best.1 {
                break;
            }
            // A compute unit runs at full speed from about 256 work-items on. With fewer than 128,
            // some of its lanes stand idle.
            let items = (tiles as f32 * parts / units).ceil() * group;
            let paid_for = items.max(128.0).max((3.0 * items + 256.0) / 4.0);
            let work = paid_for * each * (slabs * self.depth + 32) as f32;
            // However idle the device is, each slab waits for memory once.
            let time = work.max(slabs as f32 * 200_000.0) + splitting;
            if time < best.1 {
                best = (slabs * self.depth, time);
            }
        }
        best
    }

    pub fn group(self) -> usize {
        self.tile[0] / self.item[0] * (self.tile[1] / self.item[1])
    }

    /// Defines what `lib/tile.cl` and `lib/tiled.cl` need.
    pub fn define(self, launch: &mut Builder, rolled: bool) {
        launch.define("TILE_ROWS", self.tile[0]).define("TILE_COLUMNS", self.tile[1]);
        launch.define("ITEM_ROWS", self.item[0]).define("ITEM_COLUMNS", self.item[1]);
        launch.define("DEPTH", self.depth).define("LANES", 4).define("ROLLED", rolled);

        launch.define("TENSOR_CORES", self.tensor_cores.is_some());
        launch.define("BRAIN", self.tensor_cores == Some(DType::BF16));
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
    /// The tiling that should finish first on factors of `dtypes`, and the depth of one part; or none,
    /// if work-groups are too small for any. Each work-item needs `more_local` bytes of local memory.
    pub(super) fn tiling(
        &mut self,
        sizes: Sizes,
        dtypes: [DType; 2],
        more_local: usize,
    ) -> Option<(Tiling, usize)> {
        let (traits, dtype) = (self.traits, dtypes[0]);
        let halves = dtype == dtypes[1]
            && dtype.bits() == 16
            && traits.vendor_paths.contains(VendorPath::Products);
        let tensor = Tiling {
            tile: [128, 64],
            item: [8, 8],
            depth: 32,
            speed: 400,
            tensor_cores: Some(dtype),
        };
        let all = halves.then_some(tensor).into_iter().chain([LARGE, MEDIUM, SPREAD, SMALL]);

        let possible =
            all.filter(|tiling| tiling.fits(&traits, widened(dtype), more_local * tiling.group()));

        let timed = possible.map(|tiling| (tiling, tiling.best_split(&traits, sizes)));
        let (tiling, (span, _)) = timed.min_by(|(_, (_, a)), (_, (_, b))| a.total_cmp(b))?;
        (tiling.tensor_cores.is_none() || self.takes(VendorPath::Products))
            .then_some((tiling, span))
    }

    /// Says whether the device can run it.
    pub(super) fn matmul_tiles(&mut self, op: &Matmul) -> bool {
        let (sizes, sum) = (Sizes::of(op), sum_dtype(op));
        let Some((tiling, span)) = self.tiling(sizes, [op.lhs.dtype, op.rhs.dtype], 0) else {
            return false;
        };
        let Sizes { rows, columns, depth, .. } = sizes;
        let row_axis = op.output.layout.rank() - 2;
        let left = loading(&op.lhs.layout, row_axis + 1, row_axis);
        let right = loading(&op.rhs.layout, row_axis, row_axis + 1);

        self.in_parts(Epilogue::of(op), sum, depth.div_ceil(span), |plan, epilogue| {
            let (grid, group) =
                (in_blocks(epilogue, tiling.tile[0], tiling.tile[1]), tiling.group());
            plan.launch("matmul_tiles", group, grid.iter().product::<usize>() * group, |launch| {
                tiling.define(launch, epilogue.is_rolled(span));
                launch.define("LHS_ALONG_DEPTH", left.0).define("LHS_WIDTH", left.1);
                launch.define("RHS_ALONG_DEPTH", right.0).define("RHS_WIDTH", right.1);
                factors(launch.shape(&grid).counts([rows, columns, depth, span]), op, span);
                epilogue.pass_to(launch);
            });
        });
        true
    }
}
