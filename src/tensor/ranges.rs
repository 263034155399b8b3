//! Tensors whose elements follow from their positions. They take no memory until an op needs them
//! there, and their sizes and steps are kernels' arguments.

use twinsor_core::dtype::widened;
use twinsor_core::{Number, RawTensor, Site, bail, ensure};

use super::Tensor;
use crate::{DType, Device, Result, Scalar};

/// # Ranges and grids
///
/// Each of these fails if the device lacks the dtype.
impl Tensor {
    /// The vector `start`, `start + step` and so on, up to but without `end`.
    ///
    /// # Errors
    /// If `step` is 0 or leads away from `end`, a bound is not finite, or `dtype` cannot hold the
    /// elements.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor};
    /// assert_eq!(Tensor::arange(5, 0, -2, DType::I32, &Device::cpu())?.to_string(), "[5 3 1]");
    /// assert_eq!(Tensor::arange(0, 1, 0.5, DType::F32, &Device::cpu())?.to_string(), "[0.  0.5]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn arange(
        start: impl Into<Scalar>,
        end: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let _call = Site::enter("arange");
        Self::stepped([start.into(), end.into(), step.into()], dtype, device)
    }

    fn stepped(given: [Scalar; 3], dtype: DType, device: &Device) -> Result<Self> {
        ensure!(dtype != DType::Bool, DType, "needs numbers, not bool");
        let [start, end, step] = given.map(real);
        ensure!(
            [start, end, step].iter().all(|bound| bound.is_finite())
                && step != 0.0
                && (end - start) * step.signum() >= 0.0,
            Argument,
            "steps of {step} do not lead from {start} to {end}"
        );
        let count = match given.map(whole) {
            [Some(start), Some(end), Some(step)] => {
                let count = end.abs_diff(start).div_ceil(step.unsigned_abs());
                usize::try_from(count).unwrap_or(usize::MAX)
            }
            _ => ((end - start) / step).ceil() as usize,
        };
        let positions = Self::positions(&[count], device)?;
        if dtype.is_float() {
            return Ok(positions.progression(start, step, dtype).to_dtype(dtype));
        }
        let [Some(start), _, Some(step)] = given.map(whole) else {
            bail!(DType, "{dtype} cannot hold steps of {step} from {start}");
        };
        if let Some(last) = count.checked_sub(1) {
            Number::new(Scalar::Integer(start), dtype)?;
            Number::new(
                Scalar::Integer(step.saturating_mul(last as i128).saturating_add(start)),
                dtype,
            )?;
        }
        // Every element fits, so arithmetic that wraps on the way arrives at it.
        let wrapped = |value: i128| match dtype {
            DType::I64 => Scalar::from(value as i64),
            DType::U32 => Scalar::from(value as u32),
            _ => Scalar::from(value as i32),
        };
        Ok((positions.to_dtype(widened(dtype)) * wrapped(step) + wrapped(start)).to_dtype(dtype))
    }

    /// `start + position * step` for these positions, in the arithmetic of the float `dtype`.
    fn progression(&self, start: f64, step: f64, dtype: DType) -> Self {
        // Counted from the element nearest to 0, no element loses digits by cancellation.
        let pivot = ((-start / step).round() as usize).min(self.numel().saturating_sub(1));
        let distance = (self - pivot).to_dtype(widened(dtype));
        self.eq(0).if_else(start, distance * step + (start + pivot as f64 * step))
    }

    /// Each element's row-major position in `shape`: i32, or i64 where that is too small.
    pub(crate) fn positions(shape: &[usize], device: &Device) -> Result<Self> {
        RawTensor::positions(shape, device.raw()).map(Self::from_raw)
    }

    /// Each element's index along `axis`, in a shape that broadcasts to this tensor's.
    pub(crate) fn coordinates(&self, axis: usize) -> Result<Self> {
        Self::positions(&[self.lane_length(axis)], self.device())?.laid_along(axis, self.rank())
    }
}

/// The nearest f64.
pub(super) fn real(scalar: Scalar) -> f64 {
    match Number::new(scalar, DType::F64) {
        Ok(Number::F64(value)) => value,
        _ => f64::NAN,
    }
}

/// The exact value, if that is a whole number that some dtype might hold.
fn whole(scalar: Scalar) -> Option<i128> {
    if let Scalar::Integer(value) = scalar {
        return Some(value);
    }
    let value = real(scalar);
    (value.fract() == 0.0 && value.abs() <= u64::MAX as f64).then_some(value as i128)
}
