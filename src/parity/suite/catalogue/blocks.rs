//! Block-quantized weights.

use super::prelude::*;
use crate::{BlockFormat, Device, QuantizedMatrix, f16};

const ACTIVATIONS: &[DType] = &[F32, F16, BF16];

/// A matrix of arbitrary codes and multipliers. Its factors are powers of two, so that its products with a
/// [`grid`] add up exactly in any order, unless the sums are long.
fn weights(format: BlockFormat, shape: [usize; 2], device: &Device) -> Result<QuantizedMatrix> {
    use BlockFormat::*;
    let count = shape[0] * shape[1] / format.block_len() * format.block_bytes();
    let mut bytes: Vec<_> = (0..count as u64).map(|place| mix(place) as u8).collect();
    // The byte of a block at which its factors begin, and their number.
    let (first, factors) = match format {
        Q8_0 | Q4_0 | Q5_0 | IQ4_NL | IQ4_XS => (0, 1),
        Q4_1 | Q5_1 | Q4_K | Q5_K => (0, 2),
        Q2_K => (80, 2),
        _ => (format.block_bytes() - 2, 1),
    };
    for block in bytes.chunks_exact_mut(format.block_bytes()) {
        for factor in block[first..].as_chunks_mut::<2>().0.iter_mut().take(factors) {
            *factor = f16::from_f32([1.0, -2.0][usize::from(factor[0] % 2)] / 1024.0).to_le_bytes();
        }
    }
    QuantizedMatrix::from_blocks(&bytes, shape, format, device)
}

fn product(format: BlockFormat, [rows, k, columns]: [usize; 3]) -> Sample {
    sample!(x = grid([rows, k]) => weights(format, [columns, k], x.device())?.linear(&x, None); format, columns)
}

pub fn records() -> Vec<Record> {
    use BlockFormat::*;
    let formats = || BlockFormat::ALL.iter().copied();
    let lookup = |format, dtype| {
        sample!(at = indices(7, [2, 3]) => weights(format, [7, 768], at.device())?.embedding(&at, dtype); format, dtype).once()
    };
    let biased = sample!(x = grid([2, 3, 96]), bias = grid([37]) => {
        weights(Q4_0, [37, 96], x.device())?.linear(&x, Some(&bias))?.relu()
    });
    // One row, a few and many; and sums that are shorter than a team, and longer than one step of it.
    let sizes = [[2, 32, 1], [3, 160, 130], [16, 64, 9], [17, 64, 9], [1, 8224, 6]];
    vec![
        op(
            "QuantizedMatrix::embedding",
            &[F32],
            Exact,
            formats().map(|format| lookup(format, F32)),
        )
        .and([lookup(Q4_K, F16), lookup(Q8_0, BF16)]),
        op("QuantizedMatrix::linear", ACTIVATIONS, Exact, [biased.briefly()])
            .and(formats().map(|format| product(format, [1, 512, 5]).once()))
            .and(sizes.map(|sizes| product(Q4_0, sizes).edge())),
    ]
}
