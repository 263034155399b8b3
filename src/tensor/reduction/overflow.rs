//! Sums and products of bools and of integers of 8 or 16 bits, which never wrap unnoticed.
//!
//! PyTorch accumulates them in i64. Here the result is i32, so that every device has it, and one that
//! does not fit fails like an index out of range: on the device, without a wait. Wider integers keep
//! the dtype that the user chose, and wrap in it as all its arithmetic does.
//!
//! Kernels wrap, which gives the right answer whenever that fits, however large the partial sums.
//!
//! Where sizes and dtypes rule overflow out, nothing is added to the op. Otherwise it runs in i64,
//! or on a device without that, twice: wrapping, and in f32. A result that has wrapped is off by a
//! multiple of 2³², which the estimate in f32 is good enough to show.

use twinsor_core::dtype::{summed, widened};

use crate::{DType, Device, Result, Tensor};

/// Computes one result in the arithmetic of any dtype that it is given. Integers wrap.
pub(crate) type Accumulate<'a> = &'a dyn Fn(DType) -> Result<Tensor>;

/// Adds or multiplies some of a tensor's elements for each of its results, in the dtype of a sum.
/// Integers wrap.
pub(crate) type Combiner<'a> = &'a dyn Fn(&Tensor) -> Result<Tensor>;

const OVERFLOW: &str =
    "the result overflows i32: cast the input with `to_dtype` to i64 or to floats first";

/// The largest absolute value of `dtype`.
pub(crate) fn magnitude(dtype: DType) -> f64 {
    let [lowest, highest] = dtype.limits().map(f64::from);
    highest.max(-lowest)
}

/// Whether its sums are kept in a wider dtype than its own, and so are checked.
fn is_narrow(dtype: DType) -> bool {
    summed(dtype) != dtype
}

/// The `bound` to check a sum of `terms` products of these `factors` with. It is 0, for no check,
/// unless all are bools or integers of 8 or 16 bits.
pub(crate) fn bound_of_products(factors: &[&Tensor], terms: f64) -> f64 {
    let dtypes = factors.iter().map(|factor| factor.dtype());
    dtypes.map(|dtype| if is_narrow(dtype) { magnitude(dtype) } else { 0.0 }).product::<f64>()
        * terms
}

/// What `accumulate` gives in `dtype`, failed if that is i32 and cannot hold it.
/// No exact result is further from 0 than `bound`.
pub(crate) fn check_overflow(
    dtype: DType,
    bound: f64,
    device: &Device,
    accumulate: Accumulate<'_>,
) -> Result<Tensor> {
    if dtype != DType::I32 || bound < magnitude(dtype) {
        return accumulate(dtype);
    }
    let (result, overflows) = if fits_i64(bound, device) {
        let exact = accumulate(DType::I64)?;
        let result = exact.to_dtype(dtype);
        let overflows = result.ne(exact);
        (result, overflows)
    } else {
        // An estimate is NaN only as ∞ times 0, where the result is 0 and right.
        let result = accumulate(dtype)?;
        let overflows = (accumulate(DType::F32)? - &result).abs().gt(magnitude(DType::I32));
        (result, overflows)
    };
    result.assert(&!overflows, OVERFLOW)
}

fn fits_i64(bound: f64, device: &Device) -> bool {
    bound < magnitude(DType::I64) && device.supports(DType::I64)
}

impl Tensor {
    /// The sums that `add` makes of up to `terms` elements each, checked for overflow.
    pub(crate) fn checked_sums(&self, terms: usize, add: Combiner<'_>) -> Result<Self> {
        self.checked_fold(bound_of_products(&[self], terms as f64), add)
    }

    /// The products that `multiply` makes of up to `factors` elements each, checked for overflow.
    pub(crate) fn checked_prods(&self, factors: usize, multiply: Combiner<'_>) -> Result<Self> {
        self.checked_fold(bound_of_products(&[self], 1.0).powf(factors as f64), multiply)
    }

    fn checked_fold(&self, bound: f64, combine: Combiner<'_>) -> Result<Self> {
        let dtype = summed(self.dtype());
        check_overflow(dtype, bound, self.device(), &|arithmetic| {
            combine(&if arithmetic == dtype { self.clone() } else { self.to_dtype(arithmetic) })
        })
    }

    /// The sums that `add` makes of up to `terms` of these bools or integers each, as f32. They are
    /// added as integers, so terms that cancel cost no digits, and they cannot overflow.
    pub(crate) fn real_sums(&self, terms: usize, add: Combiner<'_>) -> Result<Self> {
        let (dtype, bound) = (summed(self.dtype()), magnitude(self.dtype()) * terms as f64);
        if bound < magnitude(dtype) {
            return Ok(add(self)?.to_dtype(DType::F32));
        }
        if fits_i64(bound, self.device()) {
            return Ok(add(&self.to_dtype(DType::I64))?.to_dtype(DType::F32));
        }
        let (wrapped, period) = (add(self)?.to_dtype(DType::F32), 2f64.powi(dtype.bits() as i32));
        let wraps = ((add(&self.to_dtype(DType::F32))? - &wrapped) * period.recip()).round();
        Ok(wraps * period + wrapped)
    }

    /// A matmul or a convolution of two `factors`, checked for overflow, plus `bias`, which is added
    /// before the sums are rounded. `multiply` gives the sums, which have up to `terms` products.
    pub(crate) fn checked_contraction(
        factors: [&Self; 2],
        terms: usize,
        bias: Option<&Self>,
        multiply: Accumulate<'_>,
    ) -> Result<Self> {
        let dtype = summed(factors[0].dtype().promote(factors[1].dtype()));
        let (bound, device) = (bound_of_products(&factors, terms as f64), factors[0].device());
        let Some(bias) = bias else { return check_overflow(dtype, bound, device, multiply) };
        let biased = |sums: Self| (bias.broadcast_to(sums.shape())? + sums).checked();
        let sums = if is_narrow(bias.dtype()) {
            let bound = bound + magnitude(bias.dtype());
            check_overflow(widened(dtype), bound, device, &|dtype| biased(multiply(dtype)?))?
        } else {
            biased(check_overflow(widened(dtype), bound, device, multiply)?)?
        };
        sums.to_dtype(dtype.promote(bias.dtype())).checked()
    }
}
