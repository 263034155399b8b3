//! Block-quantized matrices.

use std::ops::Range;

use super::RawTensor;
use super::bindings::Bindings;
use super::product::Pairing;
use crate::backend::Call;
use crate::blocks::Packing;
use crate::compose::row_ranges;
use crate::dtype::widened;
use crate::op::{Dequantize, Op, PackedRows};
use crate::{DType, Layout, RawDevice, Result, Scalar};

/// The most rows that are multiplied with weights as they are packed. More than these repay the time that it
/// takes to dequantize the weights for a tiled product, which may run on tensor cores.
const FEW_ROWS: usize = 16;

/// A quantized matrix. Cloning shares its memory.
#[derive(Clone)]
pub struct QuantizedRows {
    /// Stored, and laid out as [`PackedRows`] says.
    words: RawTensor,
    packing: Packing,
}

impl QuantizedRows {
    /// Uploads so many packed `rows`.
    pub fn upload(
        words: &[u32],
        rows: usize,
        packing: Packing,
        device: &RawDevice,
    ) -> Result<Self> {
        let storage = device.upload_lasting(bytemuck::cast_slice(words))?;
        let layout = Layout::contiguous(&[rows, packing.planes().end]);
        Ok(Self { words: RawTensor::stored(storage, layout, DType::U32, device), packing })
    }

    /// The matrix of other `words`: a new tensor that holds whole rows in this packing.
    pub fn with_words(&self, words: &RawTensor) -> Result<Self> {
        Ok(Self { words: words.contiguous()?.realized()?, packing: self.packing })
    }

    /// An operand of a running op.
    pub(crate) fn of(rows: &PackedRows, call: &Call<'_>) -> Self {
        Self { words: RawTensor::of(&rows.words, call), packing: rows.packing }
    }

    /// `[rows, words]` of u32.
    pub fn words(&self) -> &RawTensor {
        &self.words
    }

    /// What each row's words hold.
    pub fn packing(&self) -> Packing {
        self.packing
    }

    /// The rows and the columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.words.shape()[0], self.packing.columns]
    }

    /// A view of some `rows`.
    #[must_use]
    pub fn narrow(&self, rows: Range<usize>) -> Self {
        let words = self.words.view(self.words.layout.narrow(0, rows.start, rows.len()));
        Self { words, packing: self.packing }
    }

    /// Views of the rows, each few enough to be dequantized as a temporary, with the first row of each.
    pub fn pieces(&self) -> impl Iterator<Item = (usize, Self)> {
        row_ranges(self.shape(), &self.words.device).map(|rows| (rows.start, self.narrow(rows)))
    }

    /// The weights, in a float `dtype`.
    pub fn dequantize(&self, dtype: DType) -> Result<RawTensor> {
        let device = &self.words.device;
        if self.words.is_empty() {
            return RawTensor::full(Scalar::Integer(0), &self.shape(), dtype, device);
        } else if widened(dtype) != DType::F32 {
            return self.dequantize(DType::F32)?.cast(dtype);
        }
        let result = RawTensor::allocate(&self.shape(), dtype, device)?;
        let mut bindings = Bindings::default();
        let weight = PackedRows { words: bindings.operand(&self.words)?, packing: self.packing };
        let op = Dequantize { weight, output: bindings.operand(&result)? };
        device.execute(&Op::Dequantize(op), &bindings.0)?;
        Ok(result)
    }

    /// The pending product of `[rows, k]` floats and the transposed weights, brought into `dtype`, which has their
    /// arithmetic type. With more than a few rows, the weights are first rounded to the input's dtype.
    pub fn multiply(&self, input: &RawTensor, dtype: DType) -> Result<RawTensor> {
        let shape = [input.shape()[0], self.shape()[0]];
        if input.is_empty() || self.words.is_empty() {
            return RawTensor::full(Scalar::Integer(0), &shape, dtype, &input.device);
        }
        if shape[0] <= FEW_ROWS && widened(dtype) == DType::F32 {
            let is_aligned = input.layout.is_contiguous() && input.layout.offset.is_multiple_of(8);
            let input = if is_aligned { input.realized() } else { input.copy()?.realized() };
            let operands = [input?, self.words.clone()];
            return RawTensor::pending_product(
                Pairing::Quantized(self.packing),
                operands,
                &shape,
                dtype,
            );
        }
        let product = |piece: &Self| {
            let weights = piece.dequantize(input.dtype)?;
            input.matmul_as(&weights.view(weights.layout.transpose(0, 1)), dtype)
        };
        if self.pieces().count() == 1 {
            return product(self);
        }
        let result = RawTensor::allocate(&shape, dtype, &input.device)?;
        for (first, piece) in self.pieces() {
            let window = result.layout.narrow(1, first, piece.shape()[0]);
            product(&piece)?.store_into(&result.view(window))?;
        }
        Ok(result)
    }
}
