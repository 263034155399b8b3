//! Softmax and normalisation.

use twinsor_core::ensure;

use super::gradient;
use crate::args::{Sizes, resolve_row_axis};
use crate::autocast::Autocast;
use crate::{Axis, DType, IntoShape, Keep, Result, Tensor};

/// # Softmax and normalisation
///
/// These compute in f32 or better, and round once.
impl Tensor {
    /// `exp(x) / sum(exp(x))` along `axis`, without overflow. Bools and integers are taken as f32.
    ///
    /// # Errors
    /// If `axis` is out of range.
    #[doc = example!([1000.0f32, 1000.0, f32::NEG_INFINITY], "x.softmax(0)?", "[0.5 0.5 0. ]")]
    #[track_caller]
    pub fn softmax(&self, axis: impl Axis) -> Result<Self> {
        self.softmax_along("softmax", axis.signed(), false)
    }

    /// The logarithm of [`softmax`](Self::softmax), accurate even where that is 0.
    ///
    /// # Errors
    /// If `axis` is out of range.
    #[doc = example!([0.0f32, 200.0], "x.log_softmax(0)?", "[-200.    0.]")]
    #[track_caller]
    pub fn log_softmax(&self, axis: impl Axis) -> Result<Self> {
        self.softmax_along("log_softmax", axis.signed(), true)
    }

    /// `(x - mean) / sqrt(variance + eps) * weight + bias` over the last axes, whose sizes are
    /// `normalized_shape`. The weight and the bias have that shape.
    ///
    /// # Errors
    /// If the shapes do not fit, or the tensor is not of floats.
    #[doc = example!([[1.0f32, 3.0]], "x.layer_norm([2], None, None, 1e-8)?", "[[-1.  1.]]")]
    #[track_caller]
    pub fn layer_norm(
        &self,
        normalized_shape: impl IntoShape,
        weight: Option<&Self>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        self.normalized("layer_norm", normalized_shape.sizes(), true, [weight, bias], eps)
    }

    /// `x / sqrt(mean(x²) + eps) * weight` over the last axes, whose sizes are `normalized_shape`.
    /// The weight has that shape.
    ///
    /// # Errors
    /// If the shapes do not fit, or the tensor is not of floats.
    #[doc = example!([[1.0f32, 7.0]], "x.rms_norm([2], None, 1e-8)?", "[[0.2 1.4]]")]
    #[track_caller]
    pub fn rms_norm(
        &self,
        normalized_shape: impl IntoShape,
        weight: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        self.normalized("rms_norm", normalized_shape.sizes(), false, [weight, None], eps)
    }

    #[track_caller]
    fn softmax_along(&self, op: &'static str, axis: isize, log: bool) -> Result<Self> {
        let call = self.enter(op)?;
        let axis = resolve_row_axis(axis, self.shape())?;
        if self.has_wide_integers() && self.numel() > 0 {
            // Refuses a result that the device cannot hold, before the elements are searched.
            let _ = self.to_dtype(DType::F32).zeros_like()?;
            let offsets = self.integer_difference(&self.amax(Keep(axis))?);
            return offsets.raw.softmax(axis, log).map(Self::from_raw);
        }
        let x = &*Autocast::of(&call).widen(self);
        let result = Self::from_raw(x.raw.softmax(axis, log)?);
        Ok(result.recorded([x], |result| gradient::softmax(x, axis, log, result)))
    }

    #[track_caller]
    fn normalized(
        &self,
        op: &'static str,
        sizes: Sizes,
        centre: bool,
        affine: [Option<&Self>; 2],
        eps: f64,
    ) -> Result<Self> {
        let call = self.enter_with(op, affine.into_iter().flatten())?;
        let (shape, row, dtype) = (self.shape(), sizes.known()?, self.dtype());
        ensure!(dtype.is_float(), DType, "needs floats, not {dtype}");
        ensure!(shape.ends_with(&row), Shape, "the shape {shape:?} does not end with {row:?}");
        for (name, tensor) in ["weight", "bias"].into_iter().zip(affine) {
            let given = tensor.map_or(&row[..], Self::shape);
            ensure!(given == &row[..], Shape, "the {name} has the shape {given:?}, not {row:?}");
        }
        // As in PyTorch, f32 parameters may serve an f16 input, and the result is f16.
        let dtype = Autocast::of(&call).wide_dtype(dtype);
        let common =
            affine.iter().flatten().fold(dtype, |common, other| common.promote(other.dtype()));
        let cast = affine.map(|tensor| tensor.map(|tensor| tensor.to_dtype(common)));
        let cast = cast.each_ref().map(|tensor| tensor.as_ref().map(Self::raw));
        let first = shape.len() - row.len();
        let result = self.raw.cast(common)?.normalize(first, centre, eps, cast)?.cast(dtype)?;
        let inputs = affine.into_iter().flatten().chain([self]);
        Ok(Self::from_raw(result)
            .recorded(inputs, |_| gradient::layer_norm(self, affine, first, centre, eps)))
    }
}
