//! Functions of each pair of elements, rows or variables.

use twinsor_core::{Shape, bail, ensure};

use crate::{Keep, Result, Tensor};

impl Tensor {
    /// The Kronecker product: a copy of `other` for each element, times that element. The one of lower rank gets leading
    /// axes of size 1.
    ///
    /// # Errors
    /// If either has more than 4 axes.
    #[doc = example!([1, 10], "x.kron(&x)?", "[  1  10  10 100]")]
    #[track_caller]
    pub fn kron(&self, other: &Self) -> Result<Self> {
        let _call = self.enter_with("kron", [other])?;
        let rank = self.rank().max(other.rank());
        ensure!(
            rank <= 4,
            Shape,
            "takes up to 4 axes, not {:?} and {:?}",
            self.shape(),
            other.shape()
        );
        let [outer, inner] = [self, other].map(|x| [&[1; 4][x.rank()..rank], x.shape()].concat());
        let spread = |sizes: &[usize], pair: fn(usize) -> [usize; 2]| {
            Shape::from_iter(sizes.iter().copied().flat_map(pair))
        };
        let pairs = self.reshaped(&spread(&outer, |size| [size, 1]))?
            * other.reshaped(&spread(&inner, |size| [1, size]))?;
        pairs.reshaped(&Shape::from_iter(outer.iter().zip(inner).map(|(a, b)| a.saturating_mul(b))))
    }

    /// The `p`-[`norm`](Self::norm) of the difference of each row of `[.., m, d]` from each row of `other`, which is
    /// `[.., n, d]`: `[.., m, n]`. The differences are summed as they are, so near rows keep their digits.
    ///
    /// # Errors
    /// If the rows differ in length, the leading axes do not broadcast, or `p` is negative or NaN.
    #[doc = example!([[0.0f32, 0.0], [3.0, 4.0]], "x.cdist(&x, 2)?", "[[0. 5.]\n [5. 0.]]")]
    #[doc(alias = "pairwise_distances")]
    #[track_caller]
    pub fn cdist(&self, other: &Self, p: impl Into<f64>) -> Result<Self> {
        let (_call, p) = (self.enter_with("cdist", [other])?, p.into());
        let (own, others) = (self.shape(), other.shape());
        let fits = matches!((own, others), ([.., _, a], [.., _, b]) if a == b);
        ensure!(fits, Shape, "needs [.., m, d] and [.., n, d], not {own:?} and {others:?}");
        ensure!(p >= 0.0, Argument, "p must be 0 or more, not {p}");
        let x = self.to_dtype(self.dtype().promote(other.dtype()));
        x.in_full_precision(|x| (x.unsqueeze(-2)? - other.unsqueeze(-3)?).norm(p, -1))
    }

    /// The covariances of the rows of `[variables, observations]`, divided by the observations less `correction`. Of a
    /// vector, it is the variance.
    ///
    /// # Errors
    /// If there are more than two axes, or `correction` is not finite.
    #[doc = example!([[0, 1, 2], [4, 2, 0]], "x.cov(1)?", "[[ 1. -2.]\n [-2.  4.]]")]
    #[track_caller]
    pub fn cov(&self, correction: impl Into<f64>) -> Result<Self> {
        let (_call, correction) = (self.enter("cov")?, correction.into());
        ensure!(correction.is_finite(), Argument, "the correction {correction} is not finite");
        match *self.shape() {
            [] | [_] | [1, _] => self.var(.., correction),
            [_, count] => self.in_full_precision(|x| {
                let deviations = x - x.mean(Keep(1))?;
                Ok(deviations.matmul(&deviations.t()?)? / (count as f64 - correction).max(0.0))
            }),
            ref shape => bail!(Shape, "needs [variables, observations], not {shape:?}"),
        }
    }
}
