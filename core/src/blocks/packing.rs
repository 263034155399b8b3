//! A quantized row as a device holds it: words of 32 bits, in four planes.
//!
//! | Plane | Holds |
//! |---|---|
//! | Low | The low bits of each code |
//! | High | Its other bits |
//! | Multipliers | For each group, that of its scale and then that of any minimum, from the lowest bit up |
//! | Factors | The same for each block |
//!
//! Codes come in *quads* of four neighbours, one in each byte of a word. With `bits` in a field, quad `q` is in
//! word `q * bits / 8`, from bit `q * bits % 8` of each byte. So one shift and one mask give four codes, and
//! neighbouring work-items read neighbouring memory. No file holds this layout but a replay file.

use half::f16;

use super::{Block, BlockFormat, NONLINEAR_LEVELS, Scheme};

/// So many weights, from a multiple of this on, have one scale and whole words of low bits.
pub const PIECE: usize = 16;

/// The format and the length of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Packing {
    /// How its weights are quantized.
    pub format: BlockFormat,
    /// How many there are: a whole number of blocks.
    pub columns: usize,
}

/// The word at which each plane begins. The low one begins the row.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the module describes the planes")]
pub struct Planes {
    pub high: usize,
    pub multipliers: usize,
    pub factors: usize,
    /// The words in a row: a multiple of 4, so that every row is aligned for vectors.
    pub end: usize,
}

impl Packing {
    /// That of the format.
    pub fn scheme(self) -> Scheme {
        Scheme::of(self.format)
    }

    /// Where the planes lie in a row.
    pub fn planes(self) -> Planes {
        let (scheme, runs) = (self.scheme(), self.columns / 32);
        let words = |count: usize, bits: usize| (count * scheme.parameters()).div_ceil(32 / bits);
        let high = runs * scheme.low_bits;
        let multipliers = high + runs * scheme.high_bits;
        let factors = match scheme.multiplier_bits {
            0 => multipliers,
            bits => multipliers + words(self.columns / scheme.group, bits),
        };
        let end = factors + words(self.blocks(), 16);
        Planes { high, multipliers, factors, end: end.next_multiple_of(4) }
    }

    /// The bytes of a row in a file.
    pub fn stored_bytes(self) -> usize {
        self.blocks() * self.format.block_bytes()
    }

    fn blocks(self) -> usize {
        self.columns / self.format.block_len()
    }

    /// Fills a `row` of zeros from the `stored` blocks of a file.
    pub fn pack(self, stored: &[u8], row: &mut [u32]) {
        let (scheme, planes, len) = (self.scheme(), self.planes(), self.format.block_len());
        let (mut block, each) = (Block::BLANK, scheme.parameters());
        for (number, bytes) in stored.chunks_exact(self.format.block_bytes()).enumerate() {
            block.read(self.format, bytes);
            let (codes, runs) = (&block.codes[..len], number * len / 32);
            put_codes(&mut row[runs * scheme.low_bits..], scheme.low_bits, codes, 0);
            put_codes(
                &mut row[planes.high + runs * scheme.high_bits..],
                scheme.high_bits,
                codes,
                scheme.low_bits,
            );
            let groups = if scheme.multiplier_bits == 0 { 0 } else { len / scheme.group };
            let multipliers = block.multipliers[..groups].iter().flat_map(|pair| &pair[..each]);
            for (index, multiplier) in (number * groups * each..).zip(multipliers) {
                let plane = &mut row[planes.multipliers..];
                put_field(plane, scheme.multiplier_bits, index, multiplier.cast_unsigned().into());
            }
            for (index, &factor) in (number * each..).zip(&block.factors[..each]) {
                put_field(&mut row[planes.factors..], 16, index, factor.into());
            }
        }
    }

    /// Fills `weights` with those of a packed `row`.
    pub fn unpack(self, row: &[u32], weights: &mut [f32]) {
        let (scheme, planes, each) = (self.scheme(), self.planes(), self.scheme().parameters());
        for (group, weights) in weights.chunks_exact_mut(scheme.group).enumerate() {
            let first = group * scheme.group;
            let parameter = |kind: usize| {
                let factor = field(
                    &row[planes.factors..],
                    16,
                    first / self.format.block_len() * each + kind,
                );
                let multiplier = match scheme.multiplier_bits {
                    0 => 1,
                    bits => field(&row[planes.multipliers..], bits, group * each + kind) as i8,
                };
                f16::from_bits(factor as u16).to_f32() * f32::from(multiplier)
            };
            let (scale, minimum) =
                (parameter(0), if scheme.has_minimum { parameter(1) } else { 0.0 });
            for (number, weights) in (first / 4..).zip(weights.as_chunks_mut::<4>().0) {
                let mut codes = quad(row, scheme.low_bits, number);
                if scheme.high_bits > 0 {
                    codes |= quad(&row[planes.high..], scheme.high_bits, number) << scheme.low_bits;
                }
                *weights = codes.to_le_bytes().map(|code| scale * level(scheme, code) - minimum);
            }
        }
    }
}

fn level(scheme: Scheme, code: u8) -> f32 {
    match scheme.is_nonlinear {
        true => NONLINEAR_LEVELS[usize::from(code)].into(),
        false => f32::from(code) - scheme.zero_point as f32,
    }
}

/// The low `bits` of each byte.
fn quad_mask(bits: usize) -> u32 {
    0x0101_0101 * ((1 << bits) - 1)
}

fn quad(plane: &[u32], bits: usize, number: usize) -> u32 {
    (plane[number * bits / 8] >> (number * bits % 8)) & quad_mask(bits)
}

/// Fills the first words of `plane` with so many `bits` of each code, from its bit `first` on.
fn put_codes(plane: &mut [u32], bits: usize, codes: &[u8], first: usize) {
    // Loading a model spends its time here, and only a constant width lets the loop be vectorised.
    fn put<const BITS: usize>(plane: &mut [u32], codes: &[u8], first: usize) {
        for (word, quads) in plane.iter_mut().zip(codes.as_chunks().0.chunks_exact(8 / BITS)) {
            let fields =
                quads.iter().map(|&quad| (u32::from_le_bytes(quad) >> first) & quad_mask(BITS));
            *word =
                fields.enumerate().fold(0, |word, (quad, fields)| word | fields << (quad * BITS));
        }
    }
    match bits {
        0 => {}
        1 => put::<1>(plane, codes, first),
        2 => put::<2>(plane, codes, first),
        4 => put::<4>(plane, codes, first),
        _ => put::<8>(plane, codes, first),
    }
}

fn field(plane: &[u32], bits: usize, index: usize) -> u32 {
    (plane[index * bits / 32] >> (index * bits % 32)) & ((1 << bits) - 1)
}

fn put_field(plane: &mut [u32], bits: usize, index: usize, value: u32) {
    plane[index * bits / 32] |= value << (index * bits % 32);
}
