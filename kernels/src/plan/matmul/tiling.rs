//! How a GPU shares out a product, and the cost model that chooses among the ways.

use std::fmt;

use twinsor_core::DType;
use twinsor_core::dtype::widened;

use super::{LONGEST_SUM, Sizes};
use crate::launch::Builder;
use crate::plan::Plan;
use crate::{Dialect, Family, IntegerDot, Subgroups, Traits, Variant, VendorPath};

/// A launch takes about as long as this many multiply-adds of one compute unit.
pub(super) const LAUNCH: f32 = 1_800_000.0;

/// The shape of a tiled kernel. See `lib/gemm/sums.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    pub(crate) family: Family,
    /// The rows and columns of a work-group.
    pub(crate) tile: [usize; 2],
    /// The rows and columns of a work-item.
    item: [usize; 2],
    /// What each split of K is a multiple of: in local memory, a K tile.
    k: usize,
    /// Its speed on a large product, in hundredths of the first's, as measured on an H200.
    speed: usize,
    /// What it takes with 32-bit sums. The smallest of a family counts none, as there is no other choice.
    registers: usize,
    unit: Unit,
}

/// What multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Unit {
    Scalar,
    /// Both operands have this dtype: f16, bf16 or f64.
    TensorCores(DType),
    IntegerDot(IntegerDot),
}

const LARGE: Tiling = Tiling {
    family: Family::Tiles,
    tile: [128, 128],
    item: [16, 8],
    k: 8,
    speed: 100,
    registers: 250,
    unit: Unit::Scalar,
};
const MEDIUM: Tiling = Tiling { tile: [64, 64], item: [8, 8], speed: 89, registers: 125, ..LARGE };
const SPREAD: Tiling = Tiling { item: [4, 4], k: 16, speed: 68, registers: 0, ..MEDIUM };
const SMALL: Tiling = Tiling { tile: [32, 32], speed: 50, ..SPREAD };

/// One without local memory, whose work-items stand 16 abreast in 4 ranks.
const fn direct(family: Family, item: [usize; 2], speed: usize, registers: usize) -> Tiling {
    Tiling { family, tile: [4 * item[0], 16 * item[1]], item, k: 16, speed, registers, ..LARGE }
}

impl Tiling {
    /// Those for any dtype.
    pub(crate) const ALL: [Self; 10] = [
        LARGE,
        MEDIUM,
        SPREAD,
        SMALL,
        direct(Family::Registers, [8, 8], 60, 160),
        direct(Family::Registers, [8, 4], 57, 96),
        direct(Family::Registers, [4, 4], 33, 0),
        direct(Family::Subgroups, [16, 4], 46, 128),
        direct(Family::Subgroups, [8, 4], 63, 64),
        direct(Family::Subgroups, [4, 4], 53, 0),
    ];

    /// The tiling of `attention_tiles.cl`, which holds up to 22 KiB beside the K tiles.
    /// There are `queries` in all heads together.
    pub(crate) fn for_attention(
        traits: &Traits,
        variant: Option<Variant>,
        queries: usize,
        width: usize,
    ) -> Option<Self> {
        // It holds two tiles of sums, which leaves fewer registers for them and for the K tiles on their way.
        const BROAD: Tiling = Tiling { item: [8, 4], ..MEDIUM };
        let fills_tiles = queries >= BROAD.tile[0] * traits.compute_units && width > SMALL.tile[1];
        let tiling = match (variant.and_then(Variant::tiling), traits.is_roomy(), fills_tiles) {
            (Some(SMALL), ..) => SMALL,
            (Some(MEDIUM), ..) | (_, true, true) => BROAD,
            (_, true, false) => SMALL,
            (_, false, _) => Self { k: 8, ..SMALL },
        };
        let weights =
            4 * (tiling.tile[0] + 4) * (tiling.tile[1] + tiling.tile[1] / tiling.item[1] + 2);
        tiling.fits(traits, DType::F32, weights).then_some(tiling)
    }

    /// Whether the device can run it, with `more_local` bytes of local memory beside any K tiles.
    fn fits(self, traits: &Traits, sum: DType, more_local: usize) -> bool {
        let lines = self.tile[0] + self.tile[1];
        let k_tiles = match self.unit {
            Unit::TensorCores(dtype) if dtype.bits() == 16 => lines * (self.k + 8) * 2,
            Unit::Scalar | Unit::TensorCores(_) | Unit::IntegerDot(_) => {
                (lines + 8) * self.k * sum.bits() / 8
            }
        };
        let has_memory =
            self.family != Family::Tiles || 2 * k_tiles + more_local <= traits.local_memory;
        self.group() <= traits.max_group && has_memory
    }

    /// It, with the splits of K with which it should finish first.
    fn best_split(self, traits: &Traits, sizes: Sizes) -> Gemm {
        let [rows, columns] = self.tile;
        let tiles = sizes.batches * sizes.rows.div_ceil(rows) * sizes.columns.div_ceil(columns);
        let (units, group) = (traits.compute_units as f32, self.group() as f32);
        let each = (self.item[0] * self.item[1]) as f32 * 100.0 / self.speed as f32;
        let stored = (sizes.batches * sizes.rows * sizes.columns) as f32;

        let fewest = sizes.k.div_ceil(LONGEST_SUM);
        let mut best = Gemm { tiling: self, k_per_split: 0, time: f32::INFINITY };
        for doublings in 0..8 {
            let k_tiles = sizes.k.div_ceil((fewest << doublings) * self.k);
            let splits = sizes.k.div_ceil(k_tiles * self.k) as f32;
            let summing = LAUNCH + 2.0 * traits.element_cost() * stored * splits / units;
            let splitting = if splits > 1.0 { summing } else { 0.0 };
            if splitting >= best.time {
                break;
            }
            // A compute unit runs at full speed from about 256 work-items on. With fewer than 128,
            // some of its lanes stand idle.
            let items = (tiles as f32 * splits / units).ceil() * group;
            let paid_for = items.max(128.0).max((3.0 * items + 256.0) / 4.0);
            let work = paid_for * each * (k_tiles * self.k + 32) as f32;
            // However idle the device is, each K tile waits for memory once.
            let time = work.max(k_tiles as f32 * 200_000.0) + splitting;
            if time < best.time {
                best = Gemm { tiling: self, k_per_split: k_tiles * self.k, time };
            }
        }
        best
    }

    pub(crate) fn group(self) -> usize {
        self.tile[0] / self.item[0] * (self.tile[1] / self.item[1])
    }

    pub(super) fn is_scalar(self) -> bool {
        self.unit == Unit::Scalar
    }

    /// Defines what `lib/gemm/tile.cl` and `lib/gemm/store_tile.cl` need.
    pub(crate) fn define(self, launch: &mut Builder, rolled: bool) {
        launch.define("TILE_ROWS", self.tile[0]).define("TILE_COLUMNS", self.tile[1]);
        launch.define("ITEM_ROWS", self.item[0]).define("ITEM_COLUMNS", self.item[1]);
        // In local memory, a patch of 4 by 8 reads the fewest different vectors.
        launch.define("ABREAST", if self.family == Family::Tiles { 8 } else { 16 });
        launch.define("TILE_K", self.k).define("LANES", 4).define("ROLLED", rolled);

        launch.define(
            "TENSOR_CORES",
            if let Unit::TensorCores(dtype) = self.unit { dtype.bits() } else { 0 },
        );
        launch.define("IS_BF16", self.unit == Unit::TensorCores(DType::BF16));
    }

    /// Defines what the left reader or loader and the loop over K need, for a left operand of `dtype` that is read
    /// by this [`loading`](super::loading).
    pub(super) fn define_left(
        self,
        launch: &mut Builder,
        subgroups: Option<Subgroups>,
        dtype: DType,
        (k_major, width): (bool, usize),
    ) {
        launch.define("LHS_K_MAJOR", k_major).define("LHS_WIDTH", width);
        if self.family != Family::Tiles {
            let is_intel = subgroups.is_some_and(|it| it.dialect == Dialect::Intel);
            let dot = if let Unit::IntegerDot(dot) = self.unit { Some(dot) } else { None };
            launch.shuffling(subgroups).define("INTEGER_DOT", dot);
            launch.define("BLOCK_READS", is_intel && k_major && width > 1 && dtype.bits() == 32);
        }
    }
}

/// As in `tiles-64x64-8x8` and `registers-8x4`, which end with a work-item's share.
impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Variant::Family(self.family).fmt(f)?;
        if self.family == Family::Tiles {
            write!(f, "-{}x{}", self.tile[0], self.tile[1])?;
        }
        write!(f, "-{}x{}", self.item[0], self.item[1])
    }
}

/// How one product is shared out.
#[derive(Clone, Copy)]
pub(super) struct Gemm {
    pub tiling: Tiling,
    pub k_per_split: usize,
    /// An estimate, in multiply-adds of one compute unit.
    pub time: f32,
}

impl Plan {
    /// What should finish first on operands of `dtypes`; or none, if work-groups are too small for any tiling. Each
    /// work-item needs `more_local` bytes of local memory, if it has any.
    pub(super) fn gemm(&self, sizes: Sizes, dtypes: [DType; 2], more_local: usize) -> Option<Gemm> {
        let (traits, sum) = (&self.traits, widened(dtypes[0]));
        let (family, unit) = (traits.usable_family(), self.special_unit(dtypes));
        let fits = |tiling: &Tiling| tiling.fits(traits, sum, more_local * tiling.group());
        let on_unit = |tiling: Tiling| match unit {
            Unit::IntegerDot(_) if tiling.family == Family::Registers => {
                Tiling { unit, speed: 4 * tiling.speed, ..tiling }
            }
            _ => tiling,
        };
        let chosen = self.variant.and_then(Variant::tiling);
        if let Some(tiling) = chosen.filter(|tiling| tiling.family == family && fits(tiling)) {
            return Some(on_unit(tiling).best_split(traits, sizes));
        }

        // Only a plain product, which needs no more local memory, has kernels for f64 and for a single warp.
        let is_plain = more_local == 0;
        let tensor = match unit {
            Unit::TensorCores(DType::F64) => [
                is_plain.then_some(Tiling { item: [8, 4], k: 16, speed: 180, unit, ..MEDIUM }),
                None,
            ],
            Unit::TensorCores(_) => {
                let large = Tiling { tile: [128, 64], k: 32, speed: 400, unit, ..MEDIUM };
                let small = Tiling { tile: [64, 32], k: 16, speed: 200, ..large };
                [Some(large), is_plain.then_some(small)]
            }
            Unit::Scalar | Unit::IntegerDot(_) => [None; 2],
        };
        let own = Tiling::ALL.into_iter().map(on_unit).filter(|tiling| {
            let has_registers = tiling.registers * sum.bits() / 32 <= traits.registers;
            has_registers && (tiling.family == family || !tiling.is_scalar())
        });
        // Beside 8 by 8 sums in f64, the registers can fetch only half a K tile ahead.
        let is_crowded =
            |it: &Tiling| sum == DType::F64 && it.family == Family::Tiles && it.item == MEDIUM.item;
        let own = own.map(|it| if is_crowded(&it) { Tiling { k: it.k / 2, ..it } } else { it });
        let timed = tensor
            .into_iter()
            .flatten()
            .chain(own)
            .filter(fits)
            .map(|it| it.best_split(traits, sizes));
        timed.min_by(|a, b| a.time.total_cmp(&b.time))
    }

    /// Takes the vendor's path that `tiling` needs, and gives the sub-groups that it shuffles in.
    pub(super) fn take_path_of(&mut self, tiling: Tiling) -> Option<Subgroups> {
        match tiling.unit {
            Unit::Scalar => return self.take_subgroups(),
            Unit::TensorCores(DType::F64) => self.takes(VendorPath::HopperF64),
            Unit::TensorCores(_) => self.takes(VendorPath::Products),
            Unit::IntegerDot(_) => self.takes(VendorPath::IntegerDot),
        };
        None
    }

    /// What the device has for operands of `dtypes`.
    fn special_unit(&self, dtypes: [DType; 2]) -> Unit {
        let (paths, is_same) = (self.traits.vendor_paths, dtypes[0] == dtypes[1]);
        let are_halves = is_same && matches!(dtypes[0], DType::F16 | DType::BF16);
        let are_bytes = dtypes.iter().all(|dtype| matches!(dtype, DType::I8 | DType::U8));
        match self
            .traits
            .integer_dot
            .filter(|_| are_bytes && paths.contains(VendorPath::IntegerDot))
        {
            Some(dot) if is_same || dot != IntegerDot::Arm => Unit::IntegerDot(dot),
            _ if are_halves && paths.contains(VendorPath::Products) => Unit::TensorCores(dtypes[0]),
            _ if dtypes == [DType::F64; 2] && paths.contains(VendorPath::HopperF64) => {
                Unit::TensorCores(DType::F64)
            }
            _ => Unit::Scalar,
        }
    }
}
