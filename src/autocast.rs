//! Mixed precision.
//!
//! Invariant: only an op that the user calls, or a layer, is cast. The products within a solver, a factorisation or a
//! filter keep their dtype.

use std::borrow::Cow;

use twinsor_core::dtype::widened;
use twinsor_core::{Scope, Site, ensure};

use crate::autograd::Modes;
use crate::{DType, Result, Tensor};

/// Runs `work` in mixed precision on this thread: products in `dtype`, and norms and losses in f32.
///
/// | Ops | Their operands of f16, bf16 or f32 |
/// |---|---|
/// | `matmul`, `linear`, `einsum`, convolutions, attention, and the layers of those | Are cast to `dtype` |
/// | Layer, RMS, group and instance norm, softmaxes, losses, `sum`, `prod`, `mean`, `cumsum`, `var`, `std`, `norm`, `logsumexp` | Give f32 |
/// | All others | Stay as they are |
///
/// Parameters stay f32, and so do their gradients. The backward pass needs no scope, and no loss scaler. A `dtype` of
/// f32 turns an outer scope off.
///
/// # Errors
/// Those of `work`, or if `dtype` is not bf16, f16 or f32.
///
/// ```
/// # use twinsor::{DType, Device, Tensor, autocast};
/// let x = Tensor::ones([2, 2], DType::F32, &Device::cpu())?;
/// let (product, loss) = autocast(DType::BF16, || {
///     let product = x.matmul(&x)?;
///     Ok::<_, twinsor::Error>((product.clone(), product.mean(..)?))
/// })?;
/// assert_eq!((product.dtype(), loss.dtype()), (DType::BF16, DType::F32));
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "amp", alias = "mixed_precision", alias = "GradScaler")]
#[track_caller]
pub fn autocast<T, E: From<crate::Error>>(
    dtype: DType,
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    modes_for(dtype)?.apply(work)
}

#[track_caller]
fn modes_for(dtype: DType) -> Result<Modes> {
    let _call = Site::enter("autocast");
    ensure!(is_cast(dtype), DType, "products can run in bf16, f16 or f32, not in {dtype}");
    Ok(Modes { autocast: (dtype != DType::F32).then_some(dtype), ..Modes::current() })
}

fn is_cast(dtype: DType) -> bool {
    dtype.is_float() && widened(dtype) == DType::F32
}

/// The casts of one call.
#[derive(Clone, Copy)]
pub(crate) struct Autocast(Option<DType>);

impl Autocast {
    /// Those of the op that `call` began.
    pub fn of(call: &Scope) -> Self {
        Self(Modes::current().autocast.filter(|_| call.is_outermost()))
    }

    /// Those of a layer, wherever it is called.
    pub fn of_layer() -> Self {
        Self(Modes::current().autocast)
    }

    /// An operand of a product.
    pub fn narrow(self, x: &Tensor) -> Cow<'_, Tensor> {
        match self.0 {
            Some(dtype) if is_cast(x.dtype()) => Cow::Owned(cast_as_laid_out(x, dtype)),
            _ => Cow::Borrowed(x),
        }
    }

    /// The input of a norm or a reduction.
    pub fn widen(self, x: &Tensor) -> Cow<'_, Tensor> {
        Self(self.0.map(widened)).narrow(x)
    }

    /// The dtype of a loss or a norm that would otherwise be of `dtype`.
    pub fn wide_dtype(self, dtype: DType) -> DType {
        if self.0.is_some() { widened(dtype) } else { dtype }
    }

    /// [`Tensor::linear`] of narrowed operands.
    #[track_caller]
    pub fn linear(self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        self.narrow(x).linear(&self.narrow(weight), bias.map(|bias| self.narrow(bias)).as_deref())
    }
}

/// A transposed matrix stays one, so that neither it nor its gradient has to be transposed in memory.
fn cast_as_laid_out(x: &Tensor, dtype: DType) -> Tensor {
    let is_transposed =
        x.dtype() != dtype && matches!(x.raw().layout().strides[..], [1, 2..=isize::MAX]);
    let transposed = is_transposed.then(|| x.t()?.to_dtype(dtype).t());
    transposed.and_then(Result::ok).unwrap_or_else(|| x.to_dtype(dtype))
}
