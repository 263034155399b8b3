//! Blocks as a GGUF file holds them, in the layouts of ggml's `block_*` structs.

use super::{Block, BlockFormat};

/// The sign of an f16.
const SIGN: u16 = 0x8000;

impl Block {
    /// Takes the fields of one block of `format`.
    pub(super) fn read(&mut self, format: BlockFormat, bytes: &[u8]) {
        use BlockFormat::*;
        let half = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
        let codes = &mut self.codes[..format.block_len()];
        codes.fill(0);
        match format {
            Q8_0 => {
                self.factors[0] = half(0);
                codes.iter_mut().zip(&bytes[2..]).for_each(|(code, byte)| *code = byte ^ 0x80);
            }
            Q4_0 | IQ4_NL | Q4_1 | Q5_0 | Q5_1 => {
                // These add their second number, where the others subtract theirs.
                self.factors = [half(0), half(2) ^ SIGN];
                let (head, nibbles) = bytes.split_at(bytes.len() - 16);
                add_fields::<4, 16>(codes, nibbles, 0);
                if matches!(format, Q5_0 | Q5_1) {
                    add_fields::<1, 1>(codes, &head[head.len() - 4..], 4);
                }
            }
            Q2_K => {
                self.factors = [half(80), half(82)];
                add_fields::<2, 32>(codes, &bytes[16..80], 0);
                for (pair, &byte) in self.multipliers.iter_mut().zip(bytes) {
                    *pair = [byte & 15, byte >> 4].map(u8::cast_signed);
                }
            }
            Q3_K => {
                self.factors[0] = half(108);
                add_fields::<2, 32>(codes, &bytes[32..96], 0);
                add_fields::<1, 32>(codes, &bytes[..32], 2);
                let mut scales = [0; 16];
                add_fields::<4, 8>(&mut scales, &bytes[96..104], 0);
                add_fields::<2, 4>(&mut scales, &bytes[104..108], 4);
                self.take_scales(&scales, 32);
            }
            Q4_K | Q5_K => {
                self.factors = [half(0), half(2)];
                add_fields::<4, 32>(codes, &bytes[bytes.len() - 128..], 0);
                if format == Q5_K {
                    add_fields::<1, 32>(codes, &bytes[16..48], 4);
                }
                // The first four groups have a byte for each multiplier. The others have a nibble, and the
                // two bits that those bytes have to spare.
                for (group, kind) in (0..4).flat_map(|group| [(group, 0), (group, 1)]) {
                    let (byte, nibbles) = (bytes[4 + 4 * kind + group], bytes[12 + group]);
                    let later = (nibbles >> (4 * kind)) & 15 | (byte >> 6) << 4;
                    self.multipliers[group][kind] = (byte & 63).cast_signed();
                    self.multipliers[group + 4][kind] = later.cast_signed();
                }
            }
            Q6_K => {
                self.factors[0] = half(208);
                add_fields::<4, 64>(codes, &bytes[..128], 0);
                add_fields::<2, 32>(codes, &bytes[128..192], 4);
                self.take_scales(&bytes[192..208], 0);
            }
            IQ4_XS => {
                self.factors[0] = half(0);
                add_fields::<4, 16>(codes, &bytes[8..], 0);
                let mut scales = [0; 8];
                add_fields::<4, 1>(&mut scales, &bytes[4..8], 0);
                add_fields::<2, 1>(&mut scales, &bytes[2..4], 4);
                self.take_scales(&scales, 32);
            }
        }
    }

    fn take_scales(&mut self, scales: &[u8], bias: u8) {
        for (pair, scale) in self.multipliers.iter_mut().zip(scales) {
            pair[0] = scale.wrapping_sub(bias).cast_signed();
        }
    }
}

/// Adds a field of `BITS` to each of `values`, from its bit `place` on. A run of `RUN` bytes holds the fields of
/// the next `RUN` values in its lowest bits, those of the values after them in its next bits, and so on.
fn add_fields<const BITS: usize, const RUN: usize>(values: &mut [u8], bytes: &[u8], place: usize) {
    let runs = bytes.as_chunks::<RUN>().0.iter();
    for (run, values) in runs.zip(values.chunks_exact_mut(RUN * 8 / BITS)) {
        for (layer, values) in values.as_chunks_mut::<RUN>().0.iter_mut().enumerate() {
            for (value, byte) in values.iter_mut().zip(run) {
                *value |= ((byte >> (layer * BITS)) & ((1 << BITS) - 1)) << place;
            }
        }
    }
}
