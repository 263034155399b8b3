//! Functions of each pair of elements, rows or variables.

use twinsor_core::{Shape, bail, ensure};

use crate::autograd::{Edge, Edges};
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
        x.in_full_precision(|x| {
            let other = other.to_dtype(x.dtype());
            let sums = |squared: bool| -> Result<Self> {
                let sums = Self::from_raw(x.raw().distances(other.raw(), squared)?);
                Ok(sums.recorded([x, &other], |_| distance_gradients([x, &other], squared)))
            };
            match p {
                1.0 => sums(false),
                2.0 => Ok(sums(true)?.flat_at_zero(Self::sqrt)),
                _ => differences([x, &other])?.norm(p, -1),
            }
        })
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

/// Each row of `a` less each row of `b`, as `[.., m, n, d]`.
fn differences([a, b]: [&Tensor; 2]) -> Result<Tensor> {
    (a.unsqueeze(-2)? - b.unsqueeze(-3)?).checked()
}

/// The gradients of the sums of those differences' magnitudes, or of their squares.
fn distance_gradients(operands: [&Tensor; 2], squared: bool) -> Edges<2> {
    [(operands[0], -2, 1), (operands[1], -3, -1)].map(|(operand, others, sign)| {
        let operands = operands.map(Tensor::clone);
        Edge::to(operand, move |dy| {
            let differences = differences(operands.each_ref())?;
            let slopes = if squared { differences * 2 } else { differences.sign() };
            Ok((slopes * dy.unsqueeze(-1)?).sum(others)? * sign)
        })
    })
}
