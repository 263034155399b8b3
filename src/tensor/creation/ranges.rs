//! Tensors whose elements follow from their positions. They take no memory until an op needs them
//! there, and their sizes and steps are kernels' arguments.

use std::borrow::Borrow;

use twinsor_core::dtype::widened;
use twinsor_core::{Number, RawTensor, Site, bail, ensure};

use crate::{DType, Device, Result, Scalar, Tensor};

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

    /// A vector of `count` evenly spaced floats, whose first is `start` and whose last is `end`.
    ///
    /// # Errors
    /// If `dtype` is no float, or a bound is not finite.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor};
    /// let x = Tensor::linspace(-1, 1, 5, DType::F32, &Device::cpu())?;
    /// assert_eq!(x.to_vec::<f32>()?, [-1.0, -0.5, 0.0, 0.5, 1.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn linspace(
        start: impl Into<f64>,
        end: impl Into<f64>,
        count: usize,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let _call = Site::enter("linspace");
        let (start, end) = (start.into(), end.into());
        ensure!(dtype.is_float(), DType, "needs floats, not {dtype}");
        ensure!((end - start).is_finite(), Argument, "the way from {start} to {end} is not finite");
        let (positions, last) = (Self::positions(&[count], device)?, count.max(2) - 1);
        let spaced = positions.progression(start, (end - start) / last as f64, dtype);
        positions.eq(last).if_else(end, spaced).to_dtype(dtype).checked()
    }

    /// A matrix with ones on its main diagonal, and zeros elsewhere.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor};
    /// let x = Tensor::eye(2, 3, DType::I32, &Device::cpu())?;
    /// assert_eq!(x.to_string(), "[[1 0 0]\n [0 1 0]]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "identity")]
    #[track_caller]
    pub fn eye(rows: usize, columns: usize, dtype: DType, device: &Device) -> Result<Self> {
        let _call = Site::enter("eye");
        let row = Self::positions(&[rows, 1], device)?;
        row.eq(Self::positions(&[columns], device)?).to_dtype(dtype).checked()
    }

    /// Views of `vectors`, owned or borrowed, that each have all their lengths as its shape. Vector
    /// `i` runs along axis `i`, which is NumPy's `indexing="ij"`.
    ///
    /// # Errors
    /// If one has a rank above 1 or is on another device, or there are more than 8.
    #[doc = example!([1, 2], "Tensor::meshgrid(&[&x, &x])?[0]", "[[1 1]\n [2 2]]")]
    #[track_caller]
    pub fn meshgrid(vectors: &[impl Borrow<Self>]) -> Result<Vec<Self>> {
        let _call = Site::enter("meshgrid");
        let shape: Vec<_> = vectors.iter().map(|vector| vector.borrow().numel()).collect();
        let spread = |(axis, vector): (usize, &Self)| {
            vectors[0].borrow().raw.accepts(&vector.raw)?;
            ensure!(vector.rank() <= 1, Shape, "needs vectors, not {:?}", vector.shape());
            vector.laid_along(axis, shape.len())?.broadcast_to(&shape)
        };
        vectors.iter().map(Borrow::borrow).enumerate().map(spread).collect()
    }

    fn stepped(given: [Scalar; 3], dtype: DType, device: &Device) -> Result<Self> {
        ensure!(dtype != DType::Bool, DType, "needs numbers, not bool");
        let Some(count) = step_count(given) else {
            let [start, end, step] = given;
            bail!(Argument, "steps of {step} do not lead from {start} to {end}");
        };
        let positions = Self::positions(&[count], device)?;
        let [start, _, step] = given.map(real);
        if dtype.is_float() {
            return positions.progression(start, step, dtype).to_dtype(dtype).checked();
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
        (positions.to_dtype(widened(dtype)) * wrapped(step) + wrapped(start))
            .to_dtype(dtype)
            .checked()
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
        Self::positions(&[self.row_length(axis)], self.device())?.laid_along(axis, self.rank())
    }
}

/// How many steps lead from the start to the end, if any number does.
fn step_count(given: [Scalar; 3]) -> Option<usize> {
    // Large integers differ where their floats do not.
    if let [Some(start), Some(end), Some(step)] = given.map(whole) {
        let leads = step > 0 && start <= end || step < 0 && start >= end;
        let count = leads.then(|| end.abs_diff(start).div_ceil(step.unsigned_abs()))?;
        return Some(count.try_into().unwrap_or(usize::MAX));
    }
    let [start, end, step] = given.map(real);
    let is_finite = [start, end, step].iter().all(|bound| bound.is_finite());
    let leads = is_finite && step != 0.0 && (end - start) * step.signum() >= 0.0;
    leads.then(|| ((end - start) / step).ceil() as usize)
}

/// The nearest f64.
fn real(scalar: Scalar) -> f64 {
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
