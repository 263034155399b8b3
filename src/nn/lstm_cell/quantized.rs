//! An LSTM cell with 8-bit products.

use twinsor_core::{Site, bail, ensure};

use super::{LstmCell, LstmState};
use crate::{DType, Param, Quantization, QuantizedOptions, Result, Tensor};

/// A quantized cell state is an i16 in these units, and so lies within 16 of 0.
const CELL_UNIT: f32 = 1.0 / 2048.0;

impl LstmCell {
    /// The cell with its present matrices as i8, each row by its own scale. `input` and `output` say how the inputs and the
    /// outputs are quantized.
    ///
    /// # Errors
    /// If either is not per tensor and of 8 bits.
    ///
    /// ```
    /// # use twinsor::nn::{Init, LstmCell, LstmCellOptions};
    /// # use twinsor::{DType, Device, Quantization, Tensor};
    /// let cell = LstmCell::new(3, 8, LstmCellOptions::default(), &Init::new(DType::F32, &Device::cpu(), 0))?;
    /// let unit = Quantization::per_tensor(1.0 / 127.0, 0, DType::I8);
    /// let x = Tensor::ones([1, 3], DType::F32, &Device::cpu())?.quantize(&unit)?;
    /// let state = cell.quantized(&unit, &unit)?.forward(&x, None)?;
    /// assert_eq!((state.hidden.dtype(), state.cell.dtype()), (DType::I8, DType::I16));
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn quantized(
        &self,
        input: &Quantization,
        output: &Quantization,
    ) -> Result<QuantizedLstmCell> {
        let _call = Site::enter("LstmCell::quantized");
        let inner = Quantization::per_tensor(1.0 / 127.0, 0, DType::I8);
        Ok(QuantizedLstmCell {
            input: Product::new(&self.weight_ih, input)?,
            recurrent: Product::new(&self.weight_hh, output)?,
            projection: self
                .weight_hr
                .as_ref()
                .map(|weight| Product::new(weight, &inner))
                .transpose()?,
            cell: self.clone(),
        })
    }
}

/// An [`LstmCell`] whose inputs, outputs and matrices have 8 bits, and whose cell is an i16 in units of 2⁻¹¹. The products
/// are exact sums of integers. The gates are computed from them in floats, by the other parameters of the cell that it
/// was made of, so an output may be a step away from that of a library with fixed-point gates.
#[derive(Clone, Debug)]
pub struct QuantizedLstmCell {
    cell: LstmCell,
    input: Product,
    recurrent: Product,
    projection: Option<Product>,
}

impl QuantizedLstmCell {
    /// [`LstmCell::forward`] of quantized tensors.
    ///
    /// # Errors
    /// If a shape or a dtype does not fit.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, state: Option<&LstmState>) -> Result<LstmState> {
        let _call = x.enter("QuantizedLstmCell::forward")?;
        let (mut start, output) = (self.cell.start(x, state, DType::I16)?, &self.recurrent.operand);
        if state.is_none() {
            start.hidden = start.hidden.to_dtype(DType::F32).quantize(output)?;
        }
        ensure!(
            start.cell.dtype() == DType::I16,
            DType,
            "the cell must be i16, not {}",
            start.cell.dtype()
        );
        let sums = self.input.of(x)? + self.recurrent.of(&start.hidden)?;
        let project = |inner: &Tensor| {
            self.projection
                .as_ref()
                .map(|product| product.of(&inner.quantize(&product.operand)?))
                .transpose()
        };
        let cell = start.cell.to_dtype(DType::F32) * CELL_UNIT;
        let next = crate::no_grad(|| self.cell.step(&sums, &cell, &project))?;
        let cell = (next.cell / CELL_UNIT).round().to_dtype(DType::I16);
        LstmState { hidden: next.hidden.quantize(output)?, cell }.realized()
    }
}

/// A product with a matrix of i8.
#[derive(Clone, Debug)]
struct Product {
    /// `[inputs, outputs]`.
    weight: Tensor,
    /// What a sum of 1 stands for in each output.
    units: Tensor,
    operand: Quantization,
}

impl Product {
    fn new(weight: &Param, operand: &Quantization) -> Result<Self> {
        let (&[scale], DType::U8 | DType::I8) = (&operand.scales[..], operand.dtype) else {
            bail!(Argument, "needs u8 or i8 with one scale, not {operand:?}");
        };
        let weight = weight.get().detach().to_dtype(DType::F32).t()?;
        let steps = (weight.abs().amax(0)? / 127).clamp_min(f32::MIN_POSITIVE);
        let (weight, units) = ((weight / &steps).round().to_dtype(DType::I8), steps * scale);
        Tensor::realize_all(&[&weight, &units])?;
        Ok(Self { weight, units, operand: operand.clone() })
    }

    fn of(&self, x: &Tensor) -> Result<Tensor> {
        let plain = Quantization::per_tensor(1.0, 0, DType::I8);
        let sums =
            x.quantized_matmul(&self.weight, None, QuantizedOptions::new(&self.operand, &plain))?;
        (sums * &self.units).checked()
    }
}
