//! Products of 8-bit integers, and the output stage that brings their sums back to 8 bits.
//!
//! All of it is 32-bit integer arithmetic, which is exact on every device. Floats would not be:
//! WGSL does not fix how they round.

use twinsor_core::{bail, ensure};

use crate::tensor::reduction::overflow::{check_overflow, magnitude};
use crate::{ConvOptions, DType, Keep, Quantization, Result, Tensor};

/// Any sum but 0, multiplied by this, saturates eight bits whatever their zero point.
const SATURATING_MULTIPLIER: f64 = 256.0;

/// How the operands and the result of [`Tensor::quantized_matmul`] or
/// [`Tensor::quantized_conv2d`] are quantized.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[must_use]
pub struct QuantizedOptions<'a> {
    input: &'a Quantization,
    weight: &'a Quantization,
    output: Option<&'a Quantization>,
}

impl<'a> QuantizedOptions<'a> {
    /// The input is quantized per tensor, and the weight per tensor or per output channel. The result
    /// is the i32 sums, whose scale is the product of the two.
    pub fn new(input: &'a Quantization, weight: &'a Quantization) -> Self {
        Self { input, weight, output: None }
    }

    /// Requantizes the sums to i8 or u8, per tensor.
    pub fn output(mut self, output: &'a Quantization) -> Self {
        self.output = Some(output);
        self
    }
}

macro_rules! convolutions {
    ($($(#[$doc:meta])* $name:ident = $axes:literal;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(
            &self,
            weight: &Self,
            bias: Option<&Self>,
            options: ConvOptions,
            quantized: QuantizedOptions<'_>,
        ) -> Result<Self> {
            let _call = self.enter_with(stringify!($name), bias.into_iter().chain([weight]))?;
            let operands: Vec<_> = bias.into_iter().chain([self, weight]).collect();
            let (input, weight) = quantized.centre(self, weight, bias, 0)?;
            let terms = weight.shape().iter().skip(1).product();
            let sums = checked_sums([&input, &weight], terms, &|[input, weight]| {
                input.convolved($axes, weight, bias, options)
            })?;
            Ok(quantized.finish(sums, $axes)?.quantized_from(&operands))
        }
    )*};
}

/// # Quantized products
///
/// Input and weight are i8 or u8. Their products, less the zero points, are summed in i32 together
/// with the bias, which is i32 at the scale of the sums. If the products overflow, the result fails
/// as that of [`sum`](Self::sum) does.
///
/// The output stage multiplies each sum by `input scale * weight scale / output scale`, kept to 32
/// significant bits, rounds halves to even, adds the output's zero point and saturates. Every device
/// gives the same bits.
impl Tensor {
    /// The [`matmul`](Self::matmul) with `weight`, which is `[.., inner, columns]`, plus `bias`, which
    /// is `[columns]`. The columns are the output channels.
    ///
    /// # Errors
    /// As for `matmul`, or if a dtype or a quantization is not as described.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Quantization, QuantizedOptions, Tensor};
    /// let input = Quantization::per_tensor(0.5, 128, DType::U8);
    /// let weight = Quantization::per_channel(&[0.25, 1.0], &[0, 0], 1, DType::I8);
    /// let x = Tensor::new([[1.0f32, 2.0]], &Device::cpu())?.quantize(&input)?;
    /// let w = Tensor::new([[0.5f32, 3.0], [-1.0, 4.0]], x.device())?.quantize(&weight)?;
    /// let y = x.quantized_matmul(&w, None, QuantizedOptions::new(&input, &weight).output(&input))?;
    /// assert_eq!(y.dequantize(&input)?.to_vec::<f32>()?, [-1.5, 11.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "gemmlowp", alias = "qlinear")]
    #[track_caller]
    pub fn quantized_matmul(
        &self,
        weight: &Self,
        bias: Option<&Self>,
        quantized: QuantizedOptions<'_>,
    ) -> Result<Self> {
        let _call = self.enter_with("quantized_matmul", bias.into_iter().chain([weight]))?;
        let &[.., inner, columns] = weight.shape() else {
            bail!(Shape, "the weight {:?} is not [.., inner, columns]", weight.shape());
        };
        let operands: Vec<_> = bias.into_iter().chain([self, weight]).collect();
        let centred = quantized.centre(self, weight, bias, weight.rank() - 1)?;
        let mut sums = match largest_sum(inner) < magnitude(DType::I32) {
            true => quantized.corrected_product(self, weight, &centred.0)?,
            false => checked_sums([&centred.0, &centred.1], inner, &|[input, weight]| {
                input.matmul(weight)
            })?,
        };
        if let Some(bias) = bias {
            let shape = bias.shape();
            ensure!(shape == [columns], Shape, "the bias has the shape {shape:?}, not [{columns}]");
            sums = &sums + bias;
        }
        Ok(quantized.finish(sums, 0)?.quantized_from(&operands))
    }

    convolutions! {
        /// [`quantized_conv2d`](Self::quantized_conv2d) along one spatial axis.
        ///
        /// ```
        /// # use twinsor::*;
        /// let x = Tensor::new([[[11u8, 12]]], &Device::cpu())?;
        /// let around_ten = Quantization::per_tensor(1.0, 10, DType::U8);
        /// let quantized = QuantizedOptions::new(&around_ten, &around_ten);
        /// let sums = x.quantized_conv1d(&x, None, ConvOptions::default().padding(1), quantized)?;
        /// assert_eq!(sums.to_vec::<i32>()?, [2, 5, 2]);
        /// # Ok::<(), Error>(())
        /// ```
        quantized_conv1d = 1;

        /// [`conv2d`](Self::conv2d) of quantized operands. The padding holds the input's zero point,
        /// and the filters are the output channels.
        ///
        /// # Errors
        /// As for `conv2d`, or if a dtype or a quantization is not as described.
        ///
        /// ```
        /// # use twinsor::*;
        /// let x = Tensor::new([[[[2i8, 4], [6, 8]]]], &Device::cpu())?;
        /// let halves = Quantization::per_tensor(0.5, 0, DType::I8);
        /// let quantized = QuantizedOptions::new(&halves, &halves).output(&halves);
        /// let y = x.quantized_conv2d(&x, None, ConvOptions::default(), quantized)?;
        /// assert_eq!(y.to_scalar::<i8>()?, 60);
        /// # Ok::<(), Error>(())
        /// ```
        quantized_conv2d = 2;

        /// [`quantized_conv2d`](Self::quantized_conv2d) along three spatial axes.
        ///
        /// ```
        /// # use twinsor::*;
        /// let x = Tensor::full([1, 1, 2, 2, 2], 100, DType::I8, &Device::cpu())?;
        /// let plain = Quantization::per_tensor(1.0, 0, DType::I8);
        /// let quantized = QuantizedOptions::new(&plain, &plain);
        /// let sum = x.quantized_conv3d(&x, None, ConvOptions::default(), quantized)?;
        /// assert_eq!(sum.to_scalar::<i32>()?, 80_000);
        /// # Ok::<(), Error>(())
        /// ```
        quantized_conv3d = 3;
    }
}

impl QuantizedOptions<'_> {
    /// The input and the weight less their zero points. `channels` is the weight's axis of outputs.
    fn centre(
        self,
        input: &Tensor,
        weight: &Tensor,
        bias: Option<&Tensor>,
        channels: usize,
    ) -> Result<(Tensor, Tensor)> {
        if let Some(dtype) = bias.map(Tensor::dtype) {
            ensure!(dtype == DType::I32, DType, "the bias must be i32, not {dtype}");
        }
        check("input", self.input, input.shape(), None)?;
        let axis = check("weight", self.weight, weight.shape(), Some(channels))?;
        Ok((input.centred(self.input, None)?, weight.centred(self.weight, axis)?))
    }

    /// The product of the centred operands, from that of the 8-bit ones, which a device can multiply four at a time:
    /// `Σ (x - x₀)(w - w₀) = Σ x w - x₀ Σ w - w₀ Σ (x - x₀)`. No sum overflows, but these terms together may wrap.
    fn corrected_product(
        self,
        input: &Tensor,
        weight: &Tensor,
        centred: &Tensor,
    ) -> Result<Tensor> {
        let mut sums = input.matmul(weight)?;
        let is_matrix = input.rank() > 1;
        if self.input.zero_points[0] != 0 {
            let totals = if is_matrix { weight.sum(Keep(-2))? } else { weight.sum(-2)? };
            sums = &sums - totals * self.input.zero_points[0];
        }
        if self.weight.zero_points.iter().any(|&point| point != 0) {
            let points = sums.parameter(&self.weight.zero_points, Some(sums.rank() - 1))?;
            sums = &sums - centred.sum(Keep(-1))? * points;
        }
        sums.checked()
    }

    /// The output stage, on sums that have `trailing` axes after their channels.
    fn finish(self, sums: Tensor, trailing: usize) -> Result<Tensor> {
        let Some(output) = self.output else { return sums.checked() };
        check("output", output, sums.shape(), None)?;
        let ratio = |&weight: &f32| {
            f64::from(self.input.scales[0]) * f64::from(weight) / f64::from(output.scales[0])
        };
        let multipliers: Vec<_> =
            self.weight.scales.iter().map(ratio).map(Multiplier::new).collect();
        let parameter = |field: fn(&Multiplier) -> u32| {
            let values: Vec<_> = multipliers.iter().map(field).collect();
            sums.parameter(&values, Some(sums.rank() - 1 - trailing))
        };
        let (mantissa, left, right) =
            (parameter(|m| m.mantissa)?, parameter(|m| m.left)?, parameter(|m| m.right)?);

        // A magnitude that the shift would push out of 32 bits saturates the output anyway.
        let largest = Tensor::full([], u32::MAX, DType::U32, sums.device())? >> &left;
        let magnitude = sums.abs().to_dtype(DType::U32).minimum(largest) << left;
        let high = high_word(&magnitude, &mantissa)?;
        let halves = &high >> &right;
        let past_half = (&halves << right).ne(high) | (magnitude * mantissa).ne(0);
        let odd = (&halves >> 1) & 1;
        let rounded = ((halves + (odd | past_half)) >> 1)
            .minimum(SATURATING_MULTIPLIER as u32)
            .to_dtype(DType::I32);

        let result = sums.lt(0).if_else(-&rounded, &rounded) + output.zero_points[0];
        let (lowest, highest) = if output.dtype == DType::U8 { (0, 255) } else { (-128, 127) };
        result.clamp(lowest, highest).to_dtype(output.dtype).checked()
    }
}

/// With or without its zero point, an integer of 8 bits is at most 255 from 0.
fn largest_sum(terms: usize) -> f64 {
    255.0 * 255.0 * terms as f64
}

/// The sums of `terms` products each that `multiply` makes of two centred `operands`, failed if an
/// i32 cannot hold them.
fn checked_sums(
    operands: [&Tensor; 2],
    terms: usize,
    multiply: &dyn Fn([&Tensor; 2]) -> Result<Tensor>,
) -> Result<Tensor> {
    check_overflow(DType::I32, largest_sum(terms), operands[0].device(), &|dtype| match dtype {
        DType::I32 => multiply(operands),
        _ => multiply(operands.map(|operand| operand.to_dtype(dtype)).each_ref()),
    })
}

/// Refuses a quantization that is not to 8 bits, or varies along any axis but `channels`.
fn check(
    name: &str,
    quantization: &Quantization,
    shape: &[usize],
    channels: Option<usize>,
) -> Result<Option<usize>> {
    let (axis, dtype) = (quantization.axis_in(shape)?, quantization.dtype);
    ensure!(dtype.bits() == 8, DType, "the {name} must be quantized to i8 or u8, not {dtype}");
    match (axis, channels) {
        (Some(_), None) => bail!(Argument, "the {name} must be quantized per tensor"),
        (Some(axis), Some(channels)) if axis != channels => {
            bail!(
                Argument,
                "the {name} may be quantized along its output channels, axis {channels}, not {axis}"
            )
        }
        _ => Ok(axis),
    }
}

/// A positive number as `mantissa * 2^(left - right - 33)`, where the mantissa's top bit is set. The
/// high word of a product with the mantissa, shifted by both, thus counts halves.
struct Multiplier {
    mantissa: u32,
    left: u32,
    right: u32,
}

impl Multiplier {
    fn new(value: f64) -> Self {
        let bits = value.min(SATURATING_MULTIPLIER).to_bits();
        // Adding half of the last bit that is kept rounds, and carries into the exponent if it must.
        let bits = bits + (1 << 20);
        let shift = (bits >> 52) as i32 - 1023 + 2;
        Self {
            mantissa: (bits >> 21) as u32 | 1 << 31,
            left: shift.max(0).unsigned_abs(),
            right: shift.min(0).unsigned_abs(),
        }
    }
}

/// The upper 32 bits of the products of u32, from their 16-bit halves.
fn high_word(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    // As tensors, these are one argument of the kernel each, however often they are used.
    let constant = |value: u32| Tensor::full([], value, DType::U32, a.device());
    let (half, mask) = (constant(16)?, constant(0xFFFF)?);
    let [(a_high, a_low), (b_high, b_low)] = [a, b].map(|word| (word >> &half, word & &mask));
    let first = &a_high * &b_low + ((&a_low * b_low) >> &half);
    let second = a_low * &b_high + (&first & mask);
    Ok(a_high * b_high + (first >> &half) + (second >> half))
}
