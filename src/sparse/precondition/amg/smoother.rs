//! Chebyshev's polynomial smoother, which needs only products and so suits a GPU.

use crate::sparse::Csr;
use crate::sparse::measure::{magnitude, norm};
use crate::{Generator, Result, Tensor};

const POWER_ITERATIONS: usize = 15;
/// Those estimate the largest eigenvalue from below, by less than this factor.
const MARGIN: f64 = 1.1;
/// The smoother damps the eigenvalues from the largest down to this share of it.
const LOWEST: f64 = 0.125;

/// A matrix `A`, with what it takes to smooth errors by a polynomial in `D⁻¹A`, where `D` is its diagonal.
#[derive(Clone, Debug)]
pub(super) struct Smoother {
    pub matrix: Csr,
    /// `D⁻¹` as `[rows, 1]`. It is 0 for an empty row.
    pub weights: Tensor,
    /// An estimate of the spectral radius of `D⁻¹A`.
    pub radius: f64,
    degree: usize,
}

impl Smoother {
    pub fn new(matrix: Csr, degree: usize) -> Result<Self> {
        let diagonal = matrix.diagonal()?.unsqueeze(1)?;
        let weights = diagonal.eq(0).if_else(0, diagonal.reciprocal());
        let roots = weights.abs().sqrt();
        Tensor::realize_all(&[&weights, &roots])?;

        // Scaled on both sides, a symmetric matrix stays so, and the estimate never exceeds its radius.
        let mut vector = weights.randn_like(&Generator::new(0))?;
        for _ in 0..POWER_ITERATIONS {
            vector = &vector / vector.square().sum(..)?.sqrt();
            vector = matrix.matmul(&(vector * &roots))? * &roots;
        }
        let sizes = matrix.with_values(&matrix.values.abs())?.matmul(&weights.ones_like()?)?;
        let bound = magnitude(&(sizes * &weights))?;
        let radius = norm(&vector)?.min(bound).max(1.0);
        Ok(Self { matrix, weights, radius, degree })
    }

    pub fn residual(&self, b: &Tensor, x: &Tensor) -> Result<Tensor> {
        Ok(b - self.matrix.matmul(x)?)
    }

    /// `x`, or zeros, with the rough part of its error damped. `b` is `[rows, width]`.
    pub fn smoothed(&self, b: &Tensor, x: Option<Tensor>) -> Result<Tensor> {
        let (highest, residual) =
            (MARGIN * self.radius, x.as_ref().map(|x| self.residual(b, x)).transpose()?);
        let [centre, half_width] = [1.0 + LOWEST, 1.0 - LOWEST].map(|share| share * highest / 2.0);
        let mut step = residual.unwrap_or_else(|| b.clone()) * &self.weights / centre;
        let mut x = x.map_or_else(|| step.clone(), |x| x + &step);
        let mut ratio = half_width / centre;
        for _ in 1..self.degree {
            Tensor::realize_all(&[&step, &x])?;
            let next = (2.0 * centre / half_width - ratio).recip();
            step = step * (next * ratio)
                + self.residual(b, &x)? * &self.weights * (2.0 * next / half_width);
            (x, ratio) = (x + &step, next);
        }
        x.realize().map(|()| x)
    }
}
