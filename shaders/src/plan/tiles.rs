//! The choice of tiles for a product, which matrices and convolutions share.

use smallvec::{SmallVec, smallvec};
use twinsor_core::DType;
use twinsor_core::dtype::widened;

use super::GROUP;
use crate::Target;

pub(super) type Constants = SmallVec<[(&'static str, usize); 20]>;

/// The results that a group computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tiles {
    /// Any 256 blocks of 4 × 4.
    None,
    /// 64 × 64.
    Small,
    /// 64 × 128.
    Wide,
    /// 128 × 128, which takes half as many loads for each term as small tiles.
    Large,
}

/// What a tiled kernel is told about its operands, to spare it choices at each K tile.
#[derive(Clone, Copy, Default)]
pub(super) struct Fetching {
    /// For each operand, whether its vectors lie along K.
    pub k_major: [bool; 2],
    /// Whether K is a multiple of [`Tiles::TILE_K_MULTIPLE`].
    pub whole_k_tiles: bool,
    /// Whether the K tiles are whole and many, and both operands come in aligned vectors.
    pub is_plain: bool,
}

impl Tiles {
    /// Every kernel's TILE_K divides this.
    pub const TILE_K_MULTIPLE: usize = 32;

    /// For results of the shape `[batch.., rows, columns]`. Large tiles have to be numerous enough
    /// to fill the device, and must not hang over the edges much further than small ones.
    pub fn choose(shape: &[usize], dtype: DType, target: &Target) -> Self {
        let (rows, columns) = (shape[shape.len() - 2], shape[shape.len() - 1]);
        let (large, small) = (Self::Large.groups(shape), Self::Small.groups(shape));
        let fills = large * GROUP * 16 >= target.invocations;
        if rows.max(columns) <= 16 || rows.min(columns) <= 4 {
            Self::None
        } else if dtype.bits() <= 32 && fills && 3 * large <= small {
            Self::Large
        } else {
            Self::Small
        }
    }

    /// Of wide and large tiles, those that waste less on so many `rows`.
    pub fn broad(rows: usize) -> Self {
        let is_wide = 5 * rows.next_multiple_of(64) <= 4 * rows.next_multiple_of(128);
        if is_wide { Self::Wide } else { Self::Large }
    }

    /// The rows and columns of a tile, or of a block if there are no tiles.
    pub fn size(self) -> [usize; 2] {
        match self {
            Self::None => [4, 4],
            Self::Small => [64, 64],
            Self::Wide => [64, 128],
            Self::Large => [128, 128],
        }
    }

    /// For results of the shape `[batch.., rows, columns]`.
    pub fn groups(self, shape: &[usize]) -> usize {
        let (batch, matrix) = shape.split_at(shape.len() - 2);
        let along = matrix.iter().zip(self.size()).map(|(size, side)| size.div_ceil(side));
        let tiles: usize = batch.iter().copied().chain(along).product();
        if self == Self::None { tiles.div_ceil(GROUP) } else { tiles }
    }

    /// The splits of K that would fill the device, where the results leave it idle. Each has at least `least_k`.
    pub fn splits(self, shape: &[usize], [k, least_k]: [usize; 2], target: &Target) -> usize {
        let share = if self == Self::Wide { 4 } else { 8 };
        (target.invocations / (share * GROUP * self.groups(shape))).min(k / least_k).max(1)
    }

    /// The constants of `product_tiled.wgsl`, of which the first is the size of a group.
    pub fn constants(self, fetching: Fetching, dtype: DType, target: &Target) -> Constants {
        let (group, k_tile) = match self {
            Self::None | Self::Small => (GROUP, 16),
            Self::Wide => (GROUP / 2, 8),
            // Each invocation has 16 × 8 sums, which saves another quarter of the loads.
            Self::Large if fetching.is_plain && target.many_registers => (GROUP / 2, 8),
            Self::Large => (GROUP, 8),
        };
        let ([down, across], vector_bytes) =
            (self.size().map(|side| side / 4), widened(dtype).bits() / 2);
        let fits = |stages: usize, padding: usize| {
            stages * k_tile * (down + across + 2 * padding) * vector_bytes <= target.workgroup_bytes
        };
        let stages = if fits(2, 0) { 2 } else { 1 };
        let in_elements = fetching.k_major.map(|it| it && !target.dialect.component_stores);
        smallvec![
            ("GROUP", group),
            ("BLOCKS_DOWN", down / (group / 16)),
            ("BLOCKS_ACROSS", across / 16),
            ("TILE_K", k_tile),
            ("STAGES", stages),
            ("PADDING", fits(stages, 1).into()),
            ("FETCHES_lhs", down * k_tile / group),
            ("FETCHES_rhs", across * k_tile / group),
            ("TRANSPOSES_lhs", fetching.k_major[0].into()),
            ("TRANSPOSES_rhs", fetching.k_major[1].into()),
            ("IN_ELEMENTS_lhs", in_elements[0].into()),
            ("IN_ELEMENTS_rhs", in_elements[1].into()),
            ("WHOLE_K_TILES", fetching.whole_k_tiles.into()),
        ]
    }

    /// The constants of `product_cooperative.wgsl` for wide or large tiles, likewise.
    pub fn cooperative_constants(self, fetching: Fetching, target: &Target) -> Constants {
        let [rows, columns] = self.size();
        let stages = if target.workgroup_bytes >= 48 << 10 { 2 } else { 1 };
        smallvec![
            ("GROUP", GROUP),
            ("PATCHES_DOWN", rows / 32),
            ("K_STEPS", Self::TILE_K_MULTIPLE / target.dialect.fragment),
            ("STAGES", stages),
            ("FETCHES_lhs", rows / 64),
            ("FETCHES_rhs", columns / 64),
            ("K_MAJOR_lhs", fetching.k_major[0].into()),
            ("K_MAJOR_rhs", fetching.k_major[1].into()),
            ("WHOLE_K_TILES", fetching.whole_k_tiles.into()),
        ]
    }
}

/// Whether the device multiplies `operands` in cooperative matrices.
pub(super) fn is_cooperative(operands: [DType; 2], target: &Target) -> bool {
    target.dialect.fragment > 0 && target.workgroup_bytes >= 32 << 10 && operands == [DType::F16; 2]
}
