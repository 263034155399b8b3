//! Orthogonal matrices, held as products of Householder's reflections `I - τ v vᵀ`.

use twinsor_core::op::Factor;

use super::Triangle::{self, UnitLower, UnitUpper};
use super::batch::{diagonal, identity, sizes, transposed, zeros};
use crate::{Result, Tensor, s};

/// Reflections of the last rows of a matrix, each of one row fewer than the one before.
pub struct Reflections {
    /// `[batch, rows, count]`: each `v` below the diagonal, without the 1 that it has on it. On and above
    /// the diagonal stands what the reflections made of the columns that they were found from.
    pub packed: Tensor,
    /// `[batch, count, 1]`: each `τ`.
    scales: Tensor,
}

impl Reflections {
    /// Room for `count` reflections of so many `rows`, for each matrix of `like`.
    pub fn new(rows: usize, count: usize, like: &Tensor) -> Result<Self> {
        let batch = like.shape()[0];
        Ok(Self {
            packed: zeros([batch, rows, count], like)?,
            scales: zeros([batch, count, 1], like)?,
        })
    }

    /// The `Q` and the `R` of `a`.
    pub fn factor(a: &Tensor) -> Result<(Self, Tensor)> {
        let [_, rows, columns] = sizes(a);
        let count = rows.min(columns);
        let (mut all, mut rest) = (Self::new(rows, columns, a)?, a.clone());
        for start in panels(count, a) {
            let width = Factor::PANEL.min(count - start);
            let panel = all.clear(start, &rest.narrow(2, 0, width)?)?;
            let later = panel.reflect(&rest.slice(s![.., .., width..])?, UnitLower)?;
            all.packed.assign(
                s![.., start..start + width, start + width..],
                later.narrow(1, 0, width)?,
            )?;
            rest = later.slice(s![.., width..])?;
        }
        let upper = all.packed.narrow(1, 0, count)?.triu(0)?;
        Ok((all.part(0, count)?, upper))
    }

    /// Finds the reflections that clear a panel of `columns` below its diagonal, and keeps them as those
    /// from number `start` on.
    pub fn clear(&mut self, start: usize, columns: &Tensor) -> Result<Self> {
        let (packed, scales) = columns.raw().householder()?;
        let (packed, scales) = (Tensor::from_raw(packed), Tensor::from_raw(scales).unsqueeze(2)?);
        let end = start + columns.shape()[2];
        self.packed.assign(s![.., start.., start..end], &packed)?;
        self.scales.assign(s![.., start..end], &scales)?;
        Ok(Self { packed, scales })
    }

    /// What is left of each cleared column.
    pub fn heads(&self) -> Result<Tensor> {
        diagonal(&self.packed)
    }

    /// Each `v` as a column, and each `τ`.
    pub fn explicit(&self) -> Result<[Tensor; 2]> {
        let [_, rows, count] = sizes(&self.packed);
        let vectors = self.packed.tril(-1)? + identity(rows, count, &self.packed)?;
        vectors.realize()?;
        Ok([vectors, self.scales.clone()])
    }

    /// The product of the reflections, times `x`.
    pub fn times(&self, mut x: Tensor) -> Result<Tensor> {
        let [_, rows, count] = sizes(&self.packed);
        for start in panels(count, &x).rev() {
            let panel = self.part(start, Factor::PANEL.min(count - start))?;
            let first = x.shape()[1] - rows + start;
            let reflected = panel.reflect(&x.slice(s![.., first..])?, UnitUpper)?;
            x.assign(s![.., first..], reflected)?;
        }
        Ok(x)
    }

    fn part(&self, start: usize, count: usize) -> Result<Self> {
        let packed = self.packed.slice(s![.., start.., start..start + count])?;
        Ok(Self { packed, scales: self.scales.narrow(1, start, count)? })
    }

    /// Reflects `x` by all of a panel at once: in order with the lower triangle, and in reverse with the
    /// upper. Each reflection takes `v` times a row of weights off `x`. Those depend on the weights of
    /// the reflections before it through the products of the vectors, which is a triangular system.
    fn reflect(&self, x: &Tensor, order: Triangle) -> Result<Tensor> {
        let [vectors, scales] = self.explicit()?;
        let rows = transposed(&vectors)?;
        let (overlaps, shares) = (rows.matmul(&vectors)? * &scales, rows.matmul(x)? * &scales);
        let reflected = x - vectors.matmul(&order.solve(&overlaps, &shares)?)?;
        reflected.realize()?;
        Ok(reflected)
    }
}

/// The first of each panel's reflections. An empty batch has none, however large its matrices.
fn panels(count: usize, x: &Tensor) -> impl DoubleEndedIterator<Item = usize> + use<> {
    (0..if x.numel() == 0 { 0 } else { count }).step_by(Factor::PANEL)
}
