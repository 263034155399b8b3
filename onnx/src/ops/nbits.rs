//! `MatMulNBits`: a product with weights of 2, 4 or 8 bits, which have a scale and a zero point for each block.
//!
//! Constant weights of 4 or 8 bits in blocks of a multiple of 32 are packed at loading, as Q4_0, Q4_1 or Q8_0. That
//! rounds their scales to f16. Any others are dequantized in each run.

use twinsor::{BlockFormat, DType, Device, PadMode, QuantizedMatrix, Tensor, f16};

use super::{Op, one};
use crate::Result;
use crate::call::{Call, widened};
use crate::graph::Node;
use crate::value::Value;

pub const OPS: &[Op] = &[one("com.microsoft.MatMulNBits", matmul)];

/// The weights in a block of our formats.
const BLOCK: usize = 32;

struct Layout {
    rows: usize,
    columns: usize,
    bits: usize,
    block: usize,
    /// In a row. The last may be padded.
    blocks: usize,
}

impl Layout {
    fn of(node: &Node) -> Result<Self> {
        let (rows, columns) = (node.count("N", None)?, node.count("K", None)?);
        let (bits, block) = (node.count("bits", 4)?, node.count("block_size", None)?);
        ensure!(matches!(bits, 2 | 4 | 8), Unsupported, "weights have 2, 4 or 8 bits, not {bits}");
        Ok(Self { rows, columns, bits, block, blocks: columns.div_ceil(block) })
    }

    /// The first `count` levels in each row of `bytes`, whose low bits come first.
    fn unpacked(&self, bytes: &Tensor, count: usize) -> Result<Tensor> {
        let shifts = Tensor::arange(0, 8, self.bits, DType::U8, bytes.device())?;
        let levels = (bytes.reshape((self.rows, .., 1))? >> shifts) & ((1 << self.bits) - 1);
        Ok(levels.flatten(1, 2)?.narrow(1, 0, count)?)
    }

    /// `[rows, blocks]`, in f32. They may be given as floats, and the default is the middle level.
    fn zero_points(&self, given: Option<Tensor>, device: &Device) -> Result<Tensor> {
        let shape = [self.rows, self.blocks];
        let points = match given {
            Some(floats) if floats.dtype().is_float() => floats.reshape(shape)?,
            Some(bytes) => self.unpacked(&bytes, self.blocks)?,
            None => Tensor::full(shape, 1 << (self.bits - 1), DType::F32, device)?,
        };
        Ok(points.to_dtype(DType::F32))
    }
}

fn matmul(call: &Call<'_>) -> Result<Tensor> {
    let (x, bias, layout) = (call.input(0)?, call.optional(5)?, Layout::of(call)?);
    let Layout { rows, columns, block, blocks, .. } = layout;
    ensure!(x.size(-1)? == columns, Invalid, "the rows of {:?} are not {columns} long", x.shape());
    if let Value::Quantized(weights) = call.value(1)? {
        return Ok(weights.linear(
            &x.pad([0, blocks * block - columns], PadMode::Constant(0.0))?,
            bias.as_ref(),
        )?);
    }
    let block_of = match call.optional(4)? {
        Some(given) => given.narrow(0, 0, columns)?,
        None => call.positions(columns, 0, 1)?.floor_divide(block),
    };
    let scales = widened(&call.input(2)?).reshape([rows, blocks])?.index_select(1, &block_of)?;
    let zero_points =
        layout.zero_points(call.optional(3)?, call.device)?.index_select(1, &block_of)?;
    let weights = (layout.unpacked(&call.input(1)?, columns)? - zero_points) * scales;
    Ok(x.linear(&weights.to_dtype(x.dtype()), bias.as_ref())?)
}

/// The weights of `node` on `device`, from its operands on the host, if one of our formats holds them.
pub fn pack(
    node: &Node,
    [levels, scales]: [&Tensor; 2],
    zero_points: Option<&Tensor>,
    device: &Device,
) -> Result<Option<QuantizedMatrix>> {
    let (layout, host) = (Layout::of(node)?, &Device::cpu());
    let Layout { rows, bits, block, blocks, .. } = layout;
    if bits == 2 || !block.is_multiple_of(BLOCK) {
        return Ok(None);
    }
    let levels: Vec<u8> = levels.reshape([rows, blocks, block * bits / 8])?.to_vec()?;
    let scales: Vec<f32> = scales.reshape([rows, blocks])?.to_dtype(DType::F32).to_vec()?;
    let zero_points: Vec<f32> = layout.zero_points(zero_points.cloned(), host)?.to_vec()?;
    let format = match (bits, zero_points.iter().all(|&point| point == (1 << (bits - 1)) as f32)) {
        (4, true) => BlockFormat::Q4_0,
        (4, false) => BlockFormat::Q4_1,
        (_, true) => BlockFormat::Q8_0,
        (_, false) => return Ok(None),
    };
    // An f16 must have all its digits for the largest scale, and room for every block's least weight.
    let largest = scales.iter().fold(0.0, |largest, scale| scale.abs().max(largest));
    let mut minima = scales.iter().zip(&zero_points).map(|(scale, point)| scale * point);
    if !f16::from_f32(largest).is_normal() || !minima.all(|least| f16::from_f32(least).is_finite())
    {
        return Ok(None);
    }

    let mut packed = Vec::new();
    for (number, bytes) in levels.chunks(BLOCK * bits / 8).enumerate() {
        let (scale, point) =
            (scales[number / (block / BLOCK)], zero_points[number / (block / BLOCK)]);
        packed.extend(f16::from_f32(scale).to_le_bytes());
        if format == BlockFormat::Q4_1 {
            packed.extend(f16::from_f32(-scale * point).to_le_bytes());
        }
        // A byte of ours has a weight of each half of its block, and Q8_0's are signed.
        let nibble = |place: usize| bytes[place / 2] >> (place % 2 * 4) & 0xF;
        match bits {
            4 => packed
                .extend((0..BLOCK / 2).map(|place| nibble(place) | nibble(place + BLOCK / 2) << 4)),
            _ => packed.extend(bytes.iter().map(|byte| byte ^ 0x80)),
        }
    }
    Ok(Some(QuantizedMatrix::from_blocks(&packed, [rows, blocks * block], format, device)?))
}
