//! [`QuantizedMatrix`], and what is computed from one.

use std::fmt;

use twinsor_core::dtype::widened;
use twinsor_core::raw::QuantizedRows;
use twinsor_core::{Site, bail, ensure};

use crate::autocast::Autocast;
use crate::autograd::{Edge, Narrowed};
use crate::{BlockFormat, DType, Device, Result, Tensor};

/// A matrix of weights in a [`BlockFormat`], which stays packed on its device. Cloning is cheap.
///
/// It comes from a GGUF file, from [blocks](Self::from_blocks) or by [quantizing](Self::quantize). It is a
/// constant: gradients flow through its products to their input, and never to it. A [`Param`](crate::Param), and so
/// a `Linear` or an `Embedding`, [can hold one](crate::Param::replace_quantized).
///
/// ```
/// # use twinsor::{BlockFormat, DType, Device, QuantizedMatrix, Tensor};
/// let device = Device::cpu();
/// let dense = Tensor::ones([3, 64], DType::F32, &device)? * 0.5;
/// let weight = QuantizedMatrix::quantize(&dense, BlockFormat::Q4_0, &device)?;
/// let x = Tensor::ones([64], DType::F16, &device)?;
/// assert_eq!(weight.linear(&x, None)?.to_string(), "[32. 32. 32.]");
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "QTensor")]
pub struct QuantizedMatrix(pub(super) QuantizedRows);

impl QuantizedMatrix {
    /// The rows and the columns, which for a layer are its outputs and its inputs.
    pub fn shape(&self) -> [usize; 2] {
        self.0.shape()
    }

    /// How the weights are quantized.
    pub fn format(&self) -> BlockFormat {
        self.0.packing().format
    }

    /// The device that holds them.
    pub fn device(&self) -> &Device {
        Device::from_raw(self.0.words().device())
    }

    /// The weights, in a float `dtype`. In f32 they are those of llama.cpp, bit for bit.
    ///
    /// # Errors
    /// If `dtype` is no float, or the device lacks it or the memory.
    #[track_caller]
    pub fn dequantize(&self, dtype: DType) -> Result<Tensor> {
        let _call = Site::enter("QuantizedMatrix::dequantize");
        ensure!(dtype.is_float(), DType, "weights are floats, not {dtype}");
        self.0.dequantize(dtype).map(Tensor::from_raw)
    }

    /// [`Tensor::linear`] with these weights: `x · weightᵀ + bias`. Terms are summed in f32 or better, and elementwise ops on
    /// the result run inside the product's kernel.
    ///
    /// If `x` has up to 16 rows in all, the kernel reads the weights as they are packed. For more, or in f64, they are brought
    /// into the dtype of `x`, up to 256 MiB at a time, and take the usual product.
    ///
    /// # Errors
    /// If `x` is not of floats, its last axis is not as long as a row, or `bias` does not broadcast to
    /// the result.
    #[track_caller]
    pub fn linear(&self, x: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let call = x.enter_with("QuantizedMatrix::linear", bias)?;
        let cast = Autocast::of(&call);
        let (x, bias) = (cast.narrow(x), bias.map(|bias| cast.narrow(bias)));
        x.raw.accepts(self.0.words())?;
        let ([outputs, inputs], shape, dtype) = (self.shape(), x.shape(), x.dtype());
        let Some((_, leading)) = shape.split_last().filter(|(last, _)| **last == inputs) else {
            bail!(Shape, "the weight {:?} is not [out, in] for the input {shape:?}", self.shape());
        };
        ensure!(dtype.is_float(), DType, "needs floats, not {dtype}");
        let rows = x.reshape([leading.iter().product(), inputs])?;
        let sums =
            self.0.multiply(&rows.raw, if bias.is_some() { widened(dtype) } else { dtype })?;
        let sums = Tensor::from_raw(sums).recorded([&rows], |_| {
            let weight = self.clone();
            [Edge::to(&rows, move |dy| {
                let dy = Narrowed::new(dy, dtype)?;
                dy.unscaled(weight.gradient_of_input(&dy.operand)?)
            })]
        });
        let sums = sums.reshaped(&[leading, &[outputs]].concat())?;
        let Some(bias) = bias else { return Ok(sums) };
        (bias.broadcast_to(sums.shape())? + sums).to_dtype(dtype.promote(bias.dtype())).checked()
    }

    /// `dy · weight`, for which only some rows of weights are dequantized at a time.
    fn gradient_of_input(&self, dy: &Tensor) -> Result<Tensor> {
        let wide = widened(dy.dtype());
        let mut sum = Tensor::zeros([dy.shape()[0], self.shape()[1]], wide, self.device())?;
        for (first, piece) in self.0.pieces() {
            let part = dy.narrow(1, first, piece.shape()[0])?;
            sum = &sum + part.matmul_as(&Tensor::from_raw(piece.dequantize(dy.dtype())?), wide)?;
            sum.realize()?;
        }
        Ok(sum)
    }

    /// [`Tensor::embedding`] with this table: for each of the integers `indices`, that row in `dtype`.
    ///
    /// # Errors
    /// If `indices` are no integers, or `dtype` is no float. One that is out of range fails the result when that
    /// is read.
    #[track_caller]
    pub fn embedding(&self, indices: &Tensor, dtype: DType) -> Result<Tensor> {
        let _call = indices.enter("QuantizedMatrix::embedding")?;
        let rows = self.select_rows(&indices.reshape([indices.numel()])?)?.dequantize(dtype)?;
        rows.reshape(&[indices.shape(), &[self.shape()[1]]].concat()[..])
    }

    /// The matrix of the rows that the vector `indices` names.
    ///
    /// # Errors
    /// As for [`Tensor::index_select`].
    #[track_caller]
    pub fn select_rows(&self, indices: &Tensor) -> Result<Self> {
        let _call = Site::enter("QuantizedMatrix::select_rows");
        self.with_words(&self.words().index_select(0, indices)?)
    }

    /// A view of `len` rows from `start` on.
    ///
    /// # Errors
    /// If there are fewer.
    #[track_caller]
    pub fn narrow_rows(&self, start: usize, len: usize) -> Result<Self> {
        let _call = Site::enter("QuantizedMatrix::narrow_rows");
        self.with_words(&self.words().narrow(0, start, len)?)
    }

    /// The rows of all `matrices`, one after another.
    ///
    /// # Errors
    /// If there are none, or they differ in format, columns or device.
    #[track_caller]
    pub fn cat(matrices: &[Self]) -> Result<Self> {
        let _call = Site::enter("QuantizedMatrix::cat");
        let Some(first) = matrices.first() else { bail!(Argument, "needs at least one matrix") };
        if let Some(other) = matrices.iter().find(|other| other.0.packing() != first.0.packing()) {
            bail!(Shape, "{first:?} and {other:?} differ in format or columns");
        }
        first.with_words(&Tensor::cat(&Vec::from_iter(matrices.iter().map(Self::words)), 0)?)
    }

    /// The same matrix on `device`.
    ///
    /// # Errors
    /// If that lacks the memory.
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let _call = Site::enter("QuantizedMatrix::to_device");
        self.with_words(&self.words().to_device(device)?)
    }

    /// The error of an index out of range that the rows depend on, if there is one. This may wait.
    pub(crate) fn verify(&self) -> Result<()> {
        self.0.words().verify()
    }

    fn words(&self) -> Tensor {
        Tensor::from_raw(self.0.words().clone())
    }

    fn with_words(&self, words: &Tensor) -> Result<Self> {
        self.0.with_words(&words.raw).map(Self)
    }
}

impl fmt::Debug for QuantizedMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "QuantizedMatrix({} {:?} on {})", self.format(), self.shape(), self.device())
    }
}
