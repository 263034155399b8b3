//! Rounding weights to the blocks that llama.cpp would make of them.

use half::f16;

use super::BlockFormat;

/// Fills a block, as a file holds it, from its finite weights.
pub type Quantizer = fn(&[f32], &mut [u8]);

/// The function that makes blocks of `format`. The others take a search for their scales, and have none.
pub fn quantizer(format: BlockFormat) -> Option<Quantizer> {
    match format {
        BlockFormat::Q8_0 => Some(to_q8_0),
        BlockFormat::Q4_0 => Some(to_q4_0),
        _ => None,
    }
}

/// The first of the weights with the largest magnitude.
fn extreme(weights: &[f32]) -> f32 {
    weights.iter().fold(0.0, |best, &weight| if weight.abs() > best.abs() { weight } else { best })
}

/// Stores `scale`, and gives what takes a weight to its level.
fn put_scale(scale: f32, block: &mut [u8]) -> f32 {
    block[..2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
    if scale == 0.0 { 0.0 } else { scale.recip() }
}

fn to_q8_0(weights: &[f32], block: &mut [u8]) {
    let inverse = put_scale(extreme(weights).abs() / 127.0, block);
    for (byte, weight) in block[2..].iter_mut().zip(weights) {
        *byte = ((weight * inverse).round() as i8).cast_unsigned();
    }
}

/// The extreme weight gets the level -8, which has no opposite.
fn to_q4_0(weights: &[f32], block: &mut [u8]) {
    let inverse = put_scale(extreme(weights) / -8.0, block);
    let code = |weight: f32| ((weight * inverse + 8.5) as u8).min(15);
    for (index, byte) in block[2..].iter_mut().enumerate() {
        *byte = code(weights[index]) | code(weights[index + 16]) << 4;
    }
}
