//! Real numbers as small integers.

use twinsor_core::{Number, ensure};

use crate::args::resolve_axis;
use crate::autograd::Node;
use crate::{Axis, DType, Element, Result, Scalar, Tensor};

const NO_GRADIENT: &str =
    "quantizing is not differentiable (`with_gradient` can pass a gradient straight through)";

/// How integers stand for real numbers: `real = (integer - zero_point) * scale`.
///
/// The dtype is i8 or u8, or i32 for a bias. A scale is a normal positive number, and a zero point
/// fits the dtype; an op that is given others fails.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    pub(crate) scales: Vec<f32>,
    pub(crate) zero_points: Vec<i32>,
    axis: Option<isize>,
    pub(crate) dtype: DType,
}

impl Quantization {
    /// One scale and zero point for every element.
    pub fn per_tensor(scale: f32, zero_point: i32, dtype: DType) -> Self {
        Self { scales: vec![scale], zero_points: vec![zero_point], axis: None, dtype }
    }

    /// A scale and a zero point for each index along `axis`.
    pub fn per_channel(scales: &[f32], zero_points: &[i32], axis: impl Axis, dtype: DType) -> Self {
        Self {
            scales: scales.into(),
            zero_points: zero_points.into(),
            axis: Some(axis.signed()),
            dtype,
        }
    }

    /// The axis of `shape` that it varies along, if it makes sense for that shape.
    pub(crate) fn axis_in(&self, shape: &[usize]) -> Result<Option<usize>> {
        let Self { scales, zero_points, dtype, .. } = self;
        ensure!(
            matches!(dtype, DType::I8 | DType::U8 | DType::I32),
            DType,
            "quantized values are i8, u8 or i32, not {dtype}"
        );
        for scale in scales {
            ensure!(
                scale.is_normal() && *scale > 0.0,
                Argument,
                "the scale {scale:?} is not a normal positive number"
            );
        }
        for &point in zero_points {
            ensure!(
                Number::new(point.into(), *dtype).is_ok(),
                Argument,
                "the zero point {point} does not fit {dtype}"
            );
        }
        let Some(axis) = self.axis else { return Ok(None) };
        let axis = resolve_axis(axis, shape.len(), shape)?;
        let (scales, points) = (scales.len(), zero_points.len());
        ensure!(
            scales == shape[axis] && points == shape[axis],
            Shape,
            "{scales} scales and {points} zero points do not fit axis {axis} of {shape:?}"
        );
        Ok(Some(axis))
    }
}

/// # Quantization
///
/// A backward pass that reaches the quantized values of a tracked tensor is an error.
impl Tensor {
    /// `round(x / scale) + zero_point`, saturated to the quantization's dtype. As in PyTorch, this
    /// multiplies by the reciprocal in f32, and halves go to the even neighbour. NaN gives 0.
    ///
    /// # Errors
    /// If the quantization is not valid, or does not fit the shape.
    #[doc = example!(
        [-9.0f32, 0.0, 1.2], "x.quantize(&Quantization::per_tensor(0.5, 10, DType::U8))?", "[ 0 10 12]"
    )]
    #[doc(alias = "quantize_per_tensor", alias = "quantize_per_channel")]
    #[track_caller]
    pub fn quantize(&self, quantization: &Quantization) -> Result<Self> {
        let _call = self.enter("quantize")?;
        let axis = quantization.axis_in(self.shape())?;
        let inverses: Vec<_> = quantization.scales.iter().map(|scale| scale.recip()).collect();
        let steps = (self.to_dtype(DType::F32) * self.parameter(&inverses, axis)?).round();
        let levels = steps + self.parameter(&quantization.zero_points, axis)?;
        levels.to_dtype(quantization.dtype).quantized_from(&[self]).checked()
    }

    /// `(x - zero_point) * scale`, as f32.
    ///
    /// # Errors
    /// If the quantization is not valid, or does not fit the shape and the dtype.
    #[doc = example!(
        [0u8, 12], "x.dequantize(&Quantization::per_tensor(0.5, 10, DType::U8))?", "[-5.  1.]"
    )]
    #[track_caller]
    pub fn dequantize(&self, quantization: &Quantization) -> Result<Self> {
        let _call = self.enter("dequantize")?;
        let axis = quantization.axis_in(self.shape())?;
        let real =
            self.centred(quantization, axis)? * self.parameter(&quantization.scales, axis)?;
        real.without_gradient(&[self], NO_GRADIENT).checked()
    }

    /// These integers, which stand for real numbers that depend on `inputs`. Unlike other integers,
    /// they remember a tracked input, so that the floats that come of them do not pass for constants.
    pub(crate) fn quantized_from(self, inputs: &[&Self]) -> Self {
        if !inputs.iter().any(|input| input.records()) {
            return self;
        }
        let barrier = Node::barrier(&self, NO_GRADIENT);
        self.at(barrier)
    }

    /// These integers less their zero points, which vary along `axis`: as i32, unless all are 0.
    pub(crate) fn centred(&self, quantization: &Quantization, axis: Option<usize>) -> Result<Self> {
        let (held, named) = (self.dtype(), quantization.dtype);
        ensure!(held == named, DType, "a tensor of {held} has a quantization for {named}");
        if quantization.zero_points.iter().all(|&point| point == 0) {
            return Ok(self.clone());
        }
        Ok(self - self.parameter(&quantization.zero_points, axis)?)
    }

    /// `values` laid along `axis` of this tensor. If they are all the same, as a single one is, they
    /// become an argument of the kernel and are not uploaded.
    pub(crate) fn parameter<T>(&self, values: &[T], axis: Option<usize>) -> Result<Self>
    where
        T: Element + Into<Scalar> + PartialEq,
    {
        match values {
            [first, rest @ ..] if rest.iter().all(|value| value == first) => {
                Self::full([], *first, T::DTYPE, self.device())
            }
            _ => Self::from_slice(values, values.len(), self.device())?
                .laid_along(axis.unwrap_or(0), self.rank()),
        }
    }
}
