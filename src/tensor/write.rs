//! Writes.

use twinsor_core::expr::Binary;
use twinsor_core::{Layout, ensure};

use super::Tensor;
use super::elementwise::binary::Receiver;
use super::shape::gradient;
use crate::args::{Value, sliced};
use crate::{DType, Operand, Result, Scalar, Slice};

const UNRECORDED: &str = "it is a write under `no_grad` to a tensor that was tracked";

macro_rules! named_assignments {
    ($($name:ident = $function:ident, $operator:literal;)*) => {$(
        #[doc = concat!("`", $operator, "`, with its error returned and the tensor left as it was.")]
        ///
        /// # Errors
        /// If `other` does not broadcast to this tensor's shape, or the result is of a higher kind
        /// (bool, integer, float) than this tensor.
        #[track_caller]
        pub fn $name(&mut self, other: impl Operand) -> Result<()> {
            self.binary_assign(stringify!($name), Binary::$function, other.value())
        }
    )*};
}

/// # Writes
///
/// A write goes into the tensor's memory, unless another tensor holds that too; then it goes to a
/// copy, which [`Stats::copies`](crate::Stats::copies) counts. One that fails changes nothing.
///
/// ```
/// # use twinsor::{Device, Tensor};
/// let mut x = Tensor::new([1, 2], &Device::cpu())?;
/// let before = x.clone();
/// x += 10;
/// assert!(x.try_add_assign(0.5).is_err());
/// assert_eq!((x.to_vec::<i32>()?, before.to_vec::<i32>()?), (vec![11, 12], vec![1, 2]));
/// # Ok::<(), twinsor::Error>(())
/// ```
impl Tensor {
    /// Sets every element to `value`.
    ///
    /// # Errors
    /// If the dtype is an integer type that cannot hold `value`.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let mut x = Tensor::new([1, 2], &Device::cpu())?;
    /// x.fill(7)?;
    /// assert_eq!(x.to_string(), "[7 7]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn fill(&mut self, value: impl Into<Scalar>) -> Result<()> {
        self.write_window("fill", &[], Value::Scalar(value.into()))
    }

    /// Sets the window that `slices` pick to `value`: a number, or a tensor that is cast to this
    /// one's dtype and broadcast to the window. It may have more axes, if they lead and have size 1.
    ///
    /// # Errors
    /// As for [`slice`](Self::slice), or if `value` does not broadcast to the window.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor, s};
    /// let mut x = Tensor::zeros([2, 3], DType::I32, &Device::cpu())?;
    /// x.assign(s![.., ..;2], 1)?;
    /// x.assign(s![-1, 1..], Tensor::new([5, 6], x.device())?)?;
    /// assert_eq!(x.to_string(), "[[1 0 1]\n [1 5 6]]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "copy_", alias = "setitem")]
    #[track_caller]
    pub fn assign(&mut self, slices: impl AsRef<[Slice]>, value: impl Operand) -> Result<()> {
        self.write_window("assign", slices.as_ref(), value.value())
    }

    named_assignments! {
        try_add_assign = Add, "+=";
        try_sub_assign = Sub, "-=";
        try_mul_assign = Mul, "*=";
        try_div_assign = Div, "/=";
    }

    #[track_caller]
    fn write_window(&mut self, op: &'static str, slices: &[Slice], value: Value<'_>) -> Result<()> {
        let _call = self.enter(op)?;
        self.raw.assign(&|layout| sliced(layout, slices), value.arg())?;
        let is_barrier = self.node().is_some_and(|node| node.is_barrier());
        if is_barrier && sliced(self.raw.layout(), slices)?.numel() == self.numel() {
            *self.node = None;
        }
        if self.records() || value.tensor().is_some_and(Self::records) {
            let inputs = value.tensor().into_iter().chain([&*self]);
            *self = self
                .detach()
                .recorded(inputs, |_| gradient::assignment(self, slices, value.tensor()));
        } else {
            self.end_tracking(UNRECORDED);
        }
        Ok(())
    }

    #[track_caller]
    pub(super) fn binary_assign(
        &mut self,
        op: &'static str,
        function: Binary,
        other: Value<'_>,
    ) -> Result<()> {
        let _call = self.enter(op)?;
        let kind = |dtype: DType| (dtype.is_float(), dtype.is_integer());
        let combined = |old: &Self| {
            let new = old.binary(op, function, Receiver::Left, other).checked()?;
            let (from, to) = (new.dtype(), old.dtype());
            ensure!(kind(from) <= kind(to), DType, "a result of {from} cannot be stored in {to}");
            Ok(new)
        };
        let operands = || other.tensor().into_iter().chain([&*self]);
        if operands().any(|operand| operand.records() && operand.is_tracked()) {
            // The gradient may need the old value, so the new one goes elsewhere.
            *self = combined(self)?.to_dtype(self.dtype()).broadcast_to(self.shape())?;
            return Ok(());
        }
        let barrier = operands().find(|operand| operand.records()).and_then(|x| x.node().cloned());
        let whole = |layout: &Layout| Ok(layout.clone());
        self.raw.update(&whole, &|old| Ok(combined(&Self::from_raw(old.clone()))?.into_raw()))?;
        self.end_tracking(UNRECORDED);
        *self.node = barrier.or(self.node.take());
        Ok(())
    }
}
