//! Orthogonal matrices, held as products of Householder's reflections `I - τ v vᵀ`.

use twinsor_core::RawTensor;
use twinsor_core::op::Factor;

use super::Triangle::{self, UnitLower, UnitUpper};
use super::batch::{diagonal, identity, sizes, transposed, zeros};
use crate::{Result, Tensor, s};

/// The reflections that are applied at once, when all are known. The more, the deeper and fewer the products.
const BLOCK: usize = 4 * Factor::PANEL;

/// Reflections of the last rows of a matrix, each of one row fewer than the one before.
pub struct Reflections {
    /// `[batch, rows, count]`: each `v` below the diagonal, without the 1 that it has on it. On and above
    /// the diagonal stands what the reflections made of the columns that they were found from.
    packed: Tensor,
    /// `[batch, count, 1]`: each `τ`.
    scales: Tensor,
}

impl Reflections {
    /// Room for `count` reflections of so many `rows`, for each matrix of `like`.
    fn new(rows: usize, count: usize, like: &Tensor) -> Result<Self> {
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
        for start in blocks(count, Factor::PANEL, a) {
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

    /// The diagonal of the tridiagonal form of the symmetric `a`, which is not empty, and the reflections that lead
    /// back to `a`. Their [heads](Self::heads) stand beside that diagonal.
    pub fn to_tridiagonal(a: &Tensor) -> Result<(Tensor, Self)> {
        let Self { packed, scales } = Self::from_raw(a.raw().tridiagonal()?)?;
        let count = a.shape()[1] - 1;
        let below = Self {
            packed: packed.slice(s![.., 1.., ..count])?,
            scales: scales.narrow(1, 0, count)?,
        };
        Ok((diagonal(&packed)?, below))
    }

    /// The reflections from the left and from the right that lead from the bidiagonal form of the square `a`, which
    /// is not empty, back to `a`. Their [heads](Self::heads) are its diagonal and the line above.
    pub fn to_bidiagonal(a: &Tensor) -> Result<[Self; 2]> {
        let Self { packed, scales } = Self::from_raw(a.raw().bidiagonal()?)?;
        let above = transposed(&packed)?.slice(s![.., 1.., ..a.shape()[1] - 1])?;
        Ok([
            Self { packed, scales: scales.slice(s![.., ..;2])? },
            Self { packed: above, scales: scales.slice(s![.., 1..;2])? },
        ])
    }

    fn from_raw((packed, scales): (RawTensor, RawTensor)) -> Result<Self> {
        Ok(Self {
            packed: Tensor::from_raw(packed),
            scales: Tensor::from_raw(scales).unsqueeze(2)?,
        })
    }

    /// Finds the reflections that clear a panel of `columns` below its diagonal, and keeps them as those
    /// from number `start` on.
    fn clear(&mut self, start: usize, columns: &Tensor) -> Result<Self> {
        let Self { packed, scales } = Self::from_raw(columns.raw().householder()?)?;
        let end = start + columns.shape()[2];
        self.packed.assign(s![.., start.., start..end], &packed)?;
        self.scales.assign(s![.., start..end], &scales)?;
        Ok(Self { packed, scales })
    }

    /// What is left of each cleared column.
    pub fn heads(&self) -> Result<Tensor> {
        diagonal(&self.packed)
    }

    /// The product of the reflections, times `x`.
    pub fn times(&self, mut x: Tensor) -> Result<Tensor> {
        let [_, rows, count] = sizes(&self.packed);
        for start in blocks(count, BLOCK, &x).rev() {
            let panel = self.part(start, BLOCK.min(count - start))?;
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

    /// Reflects `x` by all of a block at once: in order with the lower triangle, and in reverse with the
    /// upper. Each reflection takes `v` times a row of weights off `x`. Those depend on the weights of
    /// the reflections before it through the products of the vectors, which is a triangular system.
    fn reflect(&self, x: &Tensor, order: Triangle) -> Result<Tensor> {
        if x.numel() == 0 {
            return Ok(x.clone());
        }
        let ([_, rows, count], scales) = (sizes(&self.packed), &self.scales);
        let vectors = self.packed.tril(-1)? + identity(rows, count, &self.packed)?;
        vectors.realize()?;
        let rows = transposed(&vectors)?;
        let (overlaps, shares) = (rows.matmul(&vectors)? * scales, rows.matmul(x)? * scales);
        let reflected = x - vectors.matmul(&order.solve(&overlaps, &shares)?)?;
        reflected.realize()?;
        Ok(reflected)
    }
}

/// The first of each block of `width` reflections. An empty batch has none, however large its matrices.
fn blocks(
    count: usize,
    width: usize,
    x: &Tensor,
) -> impl DoubleEndedIterator<Item = usize> + use<> {
    (0..if x.numel() == 0 { 0 } else { count }).step_by(width)
}
