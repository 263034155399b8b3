//! Tiled products, for GPUs.

use twinsor_core::dtype::widened;
use twinsor_core::op::Matmul;
use twinsor_core::{DType, Layout};

use super::{Epilogue, LONGEST_SUM, Sizes, in_blocks, pass_operands, sum_dtype};
use crate::launch::Builder;
use crate::plan::{Plan, moves_as_vectors};
use crate::{Traits, VendorPath};

/// How a product is shared out. See `lib/gemm/tile.cl`.
#[derive(Clone, Copy)]
pub(in crate::plan) struct Tiling {
    /// The rows and columns of a work-group.
    pub tile: [usize; 2],
    /// The rows and columns of a work-item.
    item: [usize; 2],
    k: usize,
    /// Its speed on a large product, in hundredths of the first's, as measured on an H200.
    speed: usize,
    /// The 16-bit dtype of both operands, if it multiplies on tensor cores.
    tensor_cores: Option<DType>,
}

const LARGE: Tiling =
    Tiling { tile: [128, 128], item: [16, 8], k: 8, speed: 100, tensor_cores: None };
const MEDIUM: Tiling = Tiling { tile: [64, 64], item: [8, 8], speed: 89, ..LARGE };
const SPREAD: Tiling = Tiling { item: [4, 4], k: 16, speed: 68, ..MEDIUM };
const SMALL: Tiling = Tiling { tile: [32, 32], speed: 50, ..SPREAD };

impl Tiling {
    /// The tiling of `attention_tiles.cl`, which holds two tiles of sums and 20 KiB beside the K tiles.
    /// There are `queries` in all heads together.
    pub fn for_attention(traits: &Traits, queries: usize, width: usize) -> Option<Self> {
        let fills_tiles = queries >= MEDIUM.tile[0] * traits.compute_units && width > SMALL.tile[1];
        let tiling = match (traits.is_roomy(), fills_tiles) {
            (true, true) => MEDIUM,
            (true, false) => SMALL,
            // It holds two tiles of sums, which leaves fewer registers for the K tiles on their way.
            (false, _) => Self { k: 8, ..SMALL },
        };
        let weights = 4 * (tiling.tile[0] + 4) * (tiling.tile[1] + tiling.tile[1] / tiling.item[1]);
        tiling.fits(traits, DType::F32, weights).then_some(tiling)
    }

    /// Whether the device can run it, with `more_local` bytes of local memory beside the K tiles. The sums may
    /// take half of the registers.
    fn fits(self, traits: &Traits, sum: DType, more_local: usize) -> bool {
        let (lines, bytes) = (self.tile[0] + self.tile[1], sum.bits() / 8);
        let k_tiles = match self.tensor_cores {
            Some(_) => lines * (self.k + 8) * 2,
            None => (lines + 8) * self.k * bytes,
        };
        self.group() <= traits.max_group
            && 2 * k_tiles + more_local <= traits.local_memory
            && self.item[0] * self.item[1] * bytes / 4 <= traits.registers.div_ceil(2)
    }

    /// The K of a split with which it should finish first, and an estimate of that time, in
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

        let (fewest, mut best) = (sizes.k.div_ceil(LONGEST_SUM), (0, f32::INFINITY));
        for doublings in 0..8 {
            let k_tiles = sizes.k.div_ceil((fewest << doublings) * self.k);
            let splits = sizes.k.div_ceil(k_tiles * self.k) as f32;
            let splitting =
                if splits > 1.0 { LAUNCH + 2.0 * ELEMENT * stored * splits / units } else { 0.0 };
            if splitting >= best.1 {
                break;
            }
            // A compute unit runs at full speed from about 256 work-items on. With fewer than 128,
            // some of its lanes stand idle.
            let items = (tiles as f32 * splits / units).ceil() * group;
            let paid_for = items.max(128.0).max((3.0 * items + 256.0) / 4.0);
            let work = paid_for * each * (k_tiles * self.k + 32) as f32;
            // However idle the device is, each K tile waits for memory once.
            let time = work.max(k_tiles as f32 * 200_000.0) + splitting;
            if time < best.1 {
                best = (k_tiles * self.k, time);
            }
        }
        best
    }

    pub fn group(self) -> usize {
        self.tile[0] / self.item[0] * (self.tile[1] / self.item[1])
    }

    /// Defines what `lib/gemm/tile.cl` and `lib/gemm/store_tile.cl` need.
    pub fn define(self, launch: &mut Builder, rolled: bool) {
        launch.define("TILE_ROWS", self.tile[0]).define("TILE_COLUMNS", self.tile[1]);
        launch.define("ITEM_ROWS", self.item[0]).define("ITEM_COLUMNS", self.item[1]);
        launch.define("TILE_K", self.k).define("LANES", 4).define("ROLLED", rolled);

        launch.define("TENSOR_CORES", self.tensor_cores.is_some());
        launch.define("IS_BF16", self.tensor_cores == Some(DType::BF16));
    }
}

/// How `lib/gemm/loader.cl` should load an operand: whether along K, and how many elements at once.
pub(in crate::plan) fn loading(layout: &Layout, k_axis: usize, line_axis: usize) -> (bool, usize) {
    let distance = |axis: usize| layout.strides[axis].unsigned_abs().wrapping_sub(1);
    let k_major = distance(k_axis) < distance(line_axis);
    let dense = moves_as_vectors(layout, if k_major { k_axis } else { line_axis }, 4);
    (k_major, if dense { 4 } else { 1 })
}

impl Plan {
    /// The tiling that should finish first on operands of `dtypes`, and the K of one split; or none,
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
        let tensor =
            Tiling { tile: [128, 64], item: [8, 8], k: 32, speed: 400, tensor_cores: Some(dtype) };
        let all = halves.then_some(tensor).into_iter().chain([LARGE, MEDIUM, SPREAD, SMALL]);

        let possible =
            all.filter(|tiling| tiling.fits(&traits, widened(dtype), more_local * tiling.group()));

        let timed = possible.map(|tiling| (tiling, tiling.best_split(&traits, sizes)));
        let (tiling, (k_per_split, _)) = timed.min_by(|(_, (_, a)), (_, (_, b))| a.total_cmp(b))?;
        (tiling.tensor_cores.is_none() || self.takes(VendorPath::Products))
            .then_some((tiling, k_per_split))
    }

    /// Says whether the device can run it.
    pub(super) fn matmul_tiles(&mut self, op: &Matmul) -> bool {
        let (sizes, sum) = (Sizes::of(op), sum_dtype(op));
        let Some((tiling, k_per_split)) = self.tiling(sizes, [op.lhs.dtype, op.rhs.dtype], 0)
        else {
            return false;
        };
        let Sizes { rows, columns, k, .. } = sizes;
        let row_axis = op.output.layout.rank() - 2;
        let left = loading(&op.lhs.layout, row_axis + 1, row_axis);
        let right = loading(&op.rhs.layout, row_axis, row_axis + 1);

        self.split_k(Epilogue::of(op), sum, k.div_ceil(k_per_split), |plan, epilogue| {
            let (grid, group) =
                (in_blocks(epilogue, tiling.tile[0], tiling.tile[1]), tiling.group());
            plan.launch("matmul_tiles", group, grid.iter().product::<usize>() * group, |launch| {
                tiling.define(launch, epilogue.is_rolled(k_per_split));
                launch.define("LHS_K_MAJOR", left.0).define("LHS_WIDTH", left.1);
                launch.define("RHS_K_MAJOR", right.0).define("RHS_WIDTH", right.1);
                pass_operands(launch.shape(&grid).counts([rows, columns]), op, k_per_split);
                epilogue.pass_to(launch);
            });
        });
        true
    }
}
