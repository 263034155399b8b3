//! The choice of kernel for a product, which matrices and convolutions share.

use smallvec::{SmallVec, smallvec};
use twinsor_core::DType;
use twinsor_core::dtype::widened;

use super::GROUP;
use crate::Target;
use crate::shader::Kernel;

/// The kernels for one kind of operands, without tiles and with them.
pub(super) struct ProductKernels {
    pub direct: Kernel,
    pub tiled: Kernel,
}

pub(super) type Constants = SmallVec<[(&'static str, usize); 12]>;

/// The results that a group computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tiles {
    /// Any 256 blocks of 4 × 4.
    None,
    /// 64 × 64.
    Small,
    /// 128 × 128, which takes half as many loads for each term.
    Large,
}

/// What the kernel for large tiles is told about its operands, to spare it choices at each K tile.
#[derive(Clone, Copy, Default)]
pub(super) struct Fetching {
    /// For each operand, whether it lies along K in aligned vectors.
    pub transposes: [bool; 2],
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

    /// For results of the shape `[batch.., rows, columns]`.
    pub fn groups(self, shape: &[usize]) -> usize {
        let (batch, matrix) = shape.split_at(shape.len() - 2);
        let squares = |side| -> usize {
            batch.iter().copied().chain(matrix.iter().map(|size| size.div_ceil(side))).product()
        };
        match self {
            Self::None => squares(4).div_ceil(GROUP),
            Self::Small => squares(64),
            Self::Large => squares(128),
        }
    }

    /// The splits that K is worth cutting into, where the results leave the device idle.
    pub fn splits(self, shape: &[usize], k: usize, target: &Target) -> usize {
        const LEAST_K: usize = 128;
        let splits = (target.invocations / (8 * GROUP * self.groups(shape))).min(k / LEAST_K);
        if splits >= 4 { splits } else { 1 }
    }

    /// The kernel and its constants.
    pub fn kernel(
        self,
        kernels: ProductKernels,
        fetching: Fetching,
        dtype: DType,
        target: &Target,
    ) -> (Kernel, Constants) {
        let (group, side, k_tile) = match self {
            Self::None => return (kernels.direct, SmallVec::new()),
            Self::Small => (GROUP, 64, 16),
            // Each invocation has 16 × 8 sums, which saves another quarter of the loads.
            Self::Large if fetching.is_plain && target.many_registers => (GROUP / 2, 128, 8),
            Self::Large => (GROUP, 128, 8),
        };
        let (vectors, vector_bytes) = (side / 4, widened(dtype).bits() / 2);
        let fits = |stages, padding| {
            2 * stages * k_tile * (vectors + padding) * vector_bytes <= target.workgroup_bytes
        };
        let stages = if fits(2, 0) { 2 } else { 1 };
        let constants = smallvec![
            ("GROUP", group),
            ("BLOCKS_DOWN", vectors / (group / 16)),
            ("BLOCKS_ACROSS", vectors / 16),
            ("TILE_K", k_tile),
            ("STAGES", stages),
            ("PADDING", fits(stages, 1).into()),
            ("FETCHES_lhs", vectors * k_tile / group),
            ("FETCHES_rhs", vectors * k_tile / group),
            ("TRANSPOSES_lhs", fetching.transposes[0].into()),
            ("TRANSPOSES_rhs", fetching.transposes[1].into()),
            ("WHOLE_K_TILES", fetching.whole_k_tiles.into()),
        ];
        (kernels.tiled, constants)
    }
}
