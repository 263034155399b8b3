//! Block-quantized weights: the formats of GGUF, and the one layout that devices keep them all in.
//!
//! In every format, a weight is `scale * level - minimum`. Its *code* of 2 to 8 bits gives its level. The
//! scale and the minimum belong to its *group* of 16 or 32 weights. Each is an f16 *factor* of the group's
//! *block*, times a small integer *multiplier* if the block has several groups. Both products are exact in
//! f32, so a weight is rounded once at most, and is the same on every device.

mod ggml;
mod packing;
mod quantize;

use std::fmt;

pub use self::packing::{PIECE, Packing, Planes};
pub use self::quantize::quantizer;

/// The most weights in a block.
const LARGEST_BLOCK: usize = 256;

/// How a matrix's rows are quantized, by the names that GGUF and llama.cpp use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(non_camel_case_types)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum BlockFormat {
    /// 8.5 bits a weight: blocks of 32 with a scale.
    Q8_0,
    /// 4.5 bits, in the same way.
    Q4_0,
    /// 5 bits: blocks of 32 with a scale and a minimum.
    Q4_1,
    /// 5.5 bits: blocks of 32 with a scale.
    Q5_0,
    /// 6 bits: blocks of 32 with a scale and a minimum.
    Q5_1,
    /// 2.625 bits: blocks of 256, with a scale and a minimum for each 16.
    Q2_K,
    /// 3.4375 bits: blocks of 256, with a scale for each 16.
    Q3_K,
    /// 4.5 bits: blocks of 256, with a scale and a minimum for each 32.
    Q4_K,
    /// 5.5 bits, in the same way.
    Q5_K,
    /// 6.5625 bits: blocks of 256, with a scale for each 16.
    Q6_K,
    /// 4.5 bits: blocks of 32 with a scale, and unevenly spaced levels.
    IQ4_NL,
    /// 4.25 bits: blocks of 256, with a scale for each 32 and those levels.
    IQ4_XS,
}

impl BlockFormat {
    /// Every format of this release.
    pub const ALL: &'static [Self] = {
        use BlockFormat::*;
        &[Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS]
    };

    /// The weights in a block. A row is a whole number of blocks.
    pub const fn block_len(self) -> usize {
        if Scheme::of(self).multiplier_bits == 0 { 32 } else { LARGEST_BLOCK }
    }

    /// The bytes that a block takes in a file.
    pub const fn block_bytes(self) -> usize {
        match self {
            Self::Q8_0 => 34,
            Self::Q4_0 | Self::IQ4_NL => 18,
            Self::Q4_1 => 20,
            Self::Q5_0 => 22,
            Self::Q5_1 => 24,
            Self::Q2_K => 84,
            Self::Q3_K => 110,
            Self::Q4_K => 144,
            Self::Q5_K => 176,
            Self::Q6_K => 210,
            Self::IQ4_XS => 136,
        }
    }
}

/// As in `Q4_K`.
impl fmt::Display for BlockFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// The levels of [`Scheme::is_nonlinear`], by code.
pub const NONLINEAR_LEVELS: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// All that a kernel knows of a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scheme {
    /// The low bits of a code: 2, 4 or 8.
    pub low_bits: usize,
    /// The others: 0, 1 or 2.
    pub high_bits: usize,
    /// The code whose level is 0, where levels are evenly spaced.
    pub zero_point: usize,
    /// Whether the levels are [`NONLINEAR_LEVELS`] instead.
    pub is_nonlinear: bool,
    /// The weights in a group.
    pub group: usize,
    /// The bits of a multiplier: 4 without a sign, 8 with one, or 0 if a block is one group.
    pub multiplier_bits: usize,
    /// Whether there are minimums.
    pub has_minimum: bool,
}

impl Scheme {
    /// That of `format`.
    pub const fn of(format: BlockFormat) -> Self {
        use BlockFormat::*;
        let (bits, group, multiplier_bits, has_minimum): (usize, _, _, _) = match format {
            Q8_0 => (8, 32, 0, false),
            Q4_0 | IQ4_NL => (4, 32, 0, false),
            Q4_1 => (4, 32, 0, true),
            Q5_0 => (5, 32, 0, false),
            Q5_1 => (5, 32, 0, true),
            Q2_K => (2, 16, 4, true),
            Q3_K => (3, 16, 8, false),
            Q4_K => (4, 32, 8, true),
            Q5_K => (5, 32, 8, true),
            Q6_K => (6, 16, 8, false),
            IQ4_XS => (4, 32, 8, false),
        };
        let (low_bits, is_nonlinear) = (1 << bits.ilog2(), matches!(format, IQ4_NL | IQ4_XS));
        let zero_point = if has_minimum || is_nonlinear { 0 } else { 1 << (bits - 1) };
        let high_bits = bits - low_bits;
        Self { low_bits, high_bits, zero_point, is_nonlinear, group, multiplier_bits, has_minimum }
    }

    /// The factors of a block, and the multipliers of a group: one for the scale, and one for any minimum.
    pub const fn parameters(self) -> usize {
        1 + self.has_minimum as usize
    }
}

/// One block with its fields apart. A small format uses the start of each array.
struct Block {
    codes: [u8; LARGEST_BLOCK],
    /// Those of each group's scale and minimum.
    multipliers: [[i8; 2]; 16],
    /// The bits of the scale's, and of the minimum's.
    factors: [u16; 2],
}

impl Block {
    const BLANK: Self =
        Self { codes: [0; LARGEST_BLOCK], multipliers: [[0; 2]; 16], factors: [0; 2] };
}
