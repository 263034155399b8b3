//! Random tensors, made on the device from a [`Generator`]'s streams.

use std::f64::consts::TAU;
use std::ops::Range;

use twinsor_core::dtype::widened;
use twinsor_core::op::Fold;
use twinsor_core::raw::{Indices, countable};
use twinsor_core::{Number, Site, ensure};

use crate::{DType, Device, Generator, IntoShape, Keep, Order, Result, Side, Tensor};

/// Whether [`Tensor::multinomial`] may draw a category again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Replacement {
    /// It may: the draws are independent.
    With,
    /// It may not: each draw is among those that are left.
    Without,
}

/// # Random numbers
///
/// Each draws from a [`Generator`], and fails if the device lacks the dtype.
impl Tensor {
    /// Floats that are uniform in `[0, 1)`.
    ///
    /// # Errors
    /// If `dtype` is no float.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Generator, Tensor};
    /// let x = Tensor::rand([1000], DType::F32, &Device::cpu(), &Generator::new(1))?;
    /// assert!((x.mean(..)?.to_scalar::<f32>()? - 0.5).abs() < 0.05);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "uniform")]
    #[track_caller]
    pub fn rand(
        shape: impl IntoShape,
        dtype: DType,
        device: &Device,
        generator: &Generator,
    ) -> Result<Self> {
        let _call = Site::enter("rand");
        generator.uniform(&shape.sizes().known()?, dtype, device)
    }

    /// Floats that are normal, with mean 0 and variance 1.
    ///
    /// # Errors
    /// If `dtype` is no float.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Generator, Tensor};
    /// let x = Tensor::randn([1000], DType::F32, &Device::cpu(), &Generator::new(1))? * 3 + 10;
    /// assert!((x.std(.., 1)?.to_scalar::<f32>()? - 3.0).abs() < 0.3);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "normal")]
    #[track_caller]
    pub fn randn(
        shape: impl IntoShape,
        dtype: DType,
        device: &Device,
        generator: &Generator,
    ) -> Result<Self> {
        let _call = Site::enter("randn");
        Self::normal(&shape.sizes().known()?, dtype, device, generator)
    }

    /// [`rand`](Self::rand) with this tensor's shape, dtype and device.
    ///
    /// # Errors
    /// If the dtype is no float.
    #[doc = example!([5.0f32, 7.0], "x.rand_like(&Generator::new(1))?.floor()", "[0. 0.]")]
    #[track_caller]
    pub fn rand_like(&self, generator: &Generator) -> Result<Self> {
        let _call = self.enter("rand_like")?;
        Self::rand(self.shape(), self.dtype(), self.device(), generator)
    }

    /// [`randn`](Self::randn) with this tensor's shape, dtype and device.
    ///
    /// # Errors
    /// If the dtype is no float.
    #[doc = example!([5.0f32, 7.0], "x.randn_like(&Generator::new(1))?.numel()", "2")]
    #[track_caller]
    pub fn randn_like(&self, generator: &Generator) -> Result<Self> {
        let _call = self.enter("randn_like")?;
        Self::randn(self.shape(), self.dtype(), self.device(), generator)
    }

    /// Integers from `range`, all equally likely.
    ///
    /// # Errors
    /// If `range` is empty, or `dtype` is no integer type that holds all of it.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Generator, Tensor};
    /// let dice = Tensor::randint(1..7, [100], DType::I32, &Device::cpu(), &Generator::new(1))?;
    /// assert_eq!(dice.unique()?.to_string(), "[1 2 3 4 5 6]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "integers")]
    #[track_caller]
    pub fn randint(
        range: Range<i64>,
        shape: impl IntoShape,
        dtype: DType,
        device: &Device,
        generator: &Generator,
    ) -> Result<Self> {
        let _call = Site::enter("randint");
        Self::integers(range, &shape.sizes().known()?, dtype, device, generator)
    }

    /// The i32 from 0 to `count - 1`, in random order.
    ///
    /// # Errors
    /// If an i32 cannot count that far.
    ///
    /// ```
    /// # use twinsor::{Device, Generator, Order, Tensor};
    /// let order = Tensor::randperm(4, &Device::cpu(), &Generator::new(1))?;
    /// assert_eq!(order.sort(0, Order::Ascending)?.0.to_string(), "[0 1 2 3]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "permutation", alias = "shuffle")]
    #[track_caller]
    pub fn randperm(count: usize, device: &Device, generator: &Generator) -> Result<Self> {
        let _call = Site::enter("randperm");
        countable(count)?;
        // Equal keys keep their order. Two shuffles act as one by 64 bits, where ties do not show.
        let shuffle = || generator.words(&[count], device)?.argsort(0, Order::Ascending);
        shuffle()?.gathered(0, &shuffle()?, Indices::Trusted)
    }

    /// 1 with each element's probability, and otherwise 0, in this tensor's dtype. An element of 1
    /// or more always gives 1; one of 0 or less, or NaN, never does.
    ///
    /// # Errors
    /// If the dtype is no float.
    #[doc = example!([0.0f32, 1.0], "x.bernoulli(&Generator::new(1))?", "[0. 1.]")]
    #[track_caller]
    pub fn bernoulli(&self, generator: &Generator) -> Result<Self> {
        let _call = self.enter("bernoulli")?;
        let uniform =
            generator.uniform(self.shape(), working_float(self.dtype())?, self.device())?;
        uniform.lt(self).to_dtype(self.dtype()).checked()
    }

    /// `count` indices into the last axis, as i32, each drawn in proportion to its element. They
    /// replace that axis.
    ///
    /// # Errors
    /// If the tensor has rank 0 or no float dtype, or the axis is too short to draw from. Weights
    /// that are negative or not finite, or too few above 0, fail the result, at the
    /// latest when it is read.
    #[doc = example!(
        [0.0f32, 5.0, 0.0], "x.multinomial(2, Replacement::With, &Generator::new(1))?", "[1 1]"
    )]
    #[doc(alias = "choice", alias = "categorical")]
    #[track_caller]
    pub fn multinomial(
        &self,
        count: usize,
        replacement: Replacement,
        generator: &Generator,
    ) -> Result<Self> {
        let _call = self.enter("multinomial")?;
        let (weights, categories) = (self.to_dtype(working_float(self.dtype())?), self.size(-1)?);
        let needed = if replacement == Replacement::With { count.min(1) } else { count };
        ensure!(
            needed.max(1) <= categories,
            Argument,
            "cannot draw {count} from {categories} categories"
        );
        let drawn = if needed == count {
            weights.race(count, generator)?
        } else {
            weights.spin(count, generator)?
        };
        let sound = weights.ge(0) & weights.isfinite();
        let choices = sound.if_else(weights.gt(0), f64::NAN).sum(Keep(-1))?;
        let guard =
            Indices::Guard("the weights must be finite and not negative, with enough above 0");
        let all = Self::positions(&[categories], self.device())?;
        all.selected(0, &choices.ge(needed).if_else(drawn, -1), guard)
    }

    /// Box and Muller's transform.
    fn normal(
        shape: &[usize],
        dtype: DType,
        device: &Device,
        generator: &Generator,
    ) -> Result<Self> {
        let working = working_float(dtype)?;
        let radius = (generator.exponential(shape, working, device)? * 2).sqrt();
        let angle = (generator.uniform(shape, working, device)? - 0.5) * TAU;
        (radius * angle.cos()).to_dtype(dtype).checked()
    }

    fn integers(
        range: Range<i64>,
        shape: &[usize],
        dtype: DType,
        device: &Device,
        generator: &Generator,
    ) -> Result<Self> {
        ensure!(dtype.is_integer(), DType, "needs integers, not {dtype}");
        ensure!(!range.is_empty(), Argument, "the range {range:?} is empty");
        Number::new(range.start.into(), dtype)?;
        Number::new((range.end - 1).into(), dtype)?;
        let offsets = generator.below(range.end.abs_diff(range.start), shape, device)?;
        (offsets.to_dtype(widened(dtype)) + range.start).to_dtype(dtype).checked()
    }

    /// Draws without replacement: every category runs for an exponential time at its own rate, and
    /// the first to finish are drawn.
    fn race(&self, count: usize, generator: &Generator) -> Result<Self> {
        let times = generator.exponential(self.shape(), self.dtype(), self.device())?;
        let speeds = self.gt(0).if_else(self.log() - times.log(), f64::NEG_INFINITY);
        if count == 1 { speeds.argmax(Keep(-1)) } else { Ok(speeds.topk(count, -1)?.1) }
    }

    /// Draws with replacement: uniform numbers are looked up among the running sums.
    fn spin(&self, count: usize, generator: &Generator) -> Result<Self> {
        let axis = self.rank() - 1;
        let sums = (self / self.amax(Keep(axis))?).cumsum(axis)?;
        // A parallel sum rounds unevenly. This makes it never fall, nor rise where a weight is 0.
        let ends = self.gt(0).if_else(sums, 0).scanned(Fold::Max, axis)?;
        let shape = [&self.shape()[..axis], &[count]].concat();
        let uniform = generator.uniform(&shape, self.dtype(), self.device())?;
        ends.searchsorted(&(uniform * ends.narrow(axis, -1, 1)?), Side::Right)
    }
}

/// The arithmetic type of `dtype`, which must be a float.
fn working_float(dtype: DType) -> Result<DType> {
    ensure!(dtype.is_float(), DType, "needs floats, not {dtype}");
    Ok(widened(dtype))
}
