//! Batches of matrices. A public function checks its operands and joins their batch axes into one, works
//! on `[batch, rows, columns]`, and gives its results those axes back. These steps are views, so the
//! gradient rules too see only one batch axis.

use twinsor_core::layout::broadcast_shapes;
use twinsor_core::raw::Indices;
use twinsor_core::{Shape, bail, ensure};

use crate::real::{download, require_real, smallest_normal, upload};
use crate::{Result, Tensor};

/// The axes before the matrices.
#[derive(Clone, Debug)]
pub struct Batch(Shape);

impl Batch {
    /// The batch of `a`, and its matrices.
    pub fn of(a: &Tensor) -> Result<(Self, Tensor)> {
        require_real(a.dtype())?;
        let [axes @ .., _, _] = a.shape() else {
            bail!(Shape, "needs matrices, not {:?}", a.shape());
        };
        let batch = Self(axes.into());
        let matrices = batch.join(a)?;
        Ok((batch, matrices))
    }

    pub fn of_square(a: &Tensor) -> Result<(Self, Tensor)> {
        let (batch, matrices) = Self::of(a)?;
        let [_, rows, columns] = sizes(&matrices);
        ensure!(rows == columns, Shape, "needs square matrices, not {:?}", a.shape());
        Ok((batch, matrices))
    }

    /// `x`, which starts with these axes, with one in their place.
    fn join(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape([&[self.0.iter().product()], &x.shape()[self.0.len()..]].concat())
    }

    /// `x` with these axes in place of its first.
    pub fn restore(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape([&self.0, &x.shape()[1..]].concat())
    }

    /// What an error calls the matrix at `position`.
    pub fn name(&self, mut position: usize) -> String {
        let mut index = self.0.to_vec();
        for size in index.iter_mut().rev() {
            (position, *size) = (position / *size, position % *size);
        }
        if index.is_empty() {
            "the matrix".into()
        } else {
            format!("matrix {index:?} of the batch")
        }
    }

    /// Waits to learn whether a triangular factor can be divided by, and refuses it if not.
    pub fn require_regular(&self, factor: &Tensor) -> Result<()> {
        match self.first_bad_pivot(factor)? {
            Some((name, pivot, 0.0)) => bail!(Numerical, "{name} is singular: pivot {pivot} is 0"),
            Some((name, pivot, _)) => {
                bail!(
                    Numerical,
                    "{name} holds a NaN or an infinity, or overflows: pivot {pivot} is not finite"
                )
            }
            None => Ok(()),
        }
    }

    /// The first element on a diagonal that is 0 or not finite: its matrix, its place and its value.
    pub fn first_bad_pivot(&self, factor: &Tensor) -> Result<Option<(String, usize, f64)>> {
        let pivots = diagonal(&factor.detach())?;
        if (pivots.isfinite() & pivots.ne(0)).all(..)?.to_scalar()? {
            return Ok(None);
        }
        let (count, mut pivots) = (pivots.shape()[1], download(&pivots)?.into_iter().enumerate());
        let bad = pivots.find(|&(_, pivot)| pivot == 0.0 || !pivot.is_finite());
        Ok(bad.map(|(place, pivot)| (self.name(place / count), place % count, pivot)))
    }

    /// Each matrix of `a`, which has elements, in units of a power of two near its largest; and those
    /// units, as `[batch, 1]`. The scaling rounds nothing, and keeps products from overflowing and underflowing.
    pub fn normalise(&self, a: &Tensor) -> Result<[Tensor; 2]> {
        let least = smallest_normal(a.dtype());
        let mut units = download(&a.abs().amax([1, 2])?)?;
        if let Some(position) = units.iter().position(|unit| !unit.is_finite()) {
            bail!(Numerical, "{} holds a NaN or an infinity", self.name(position));
        }
        units.iter_mut().for_each(|unit| *unit = power_of_two(unit.clamp(least, least.recip())));
        let both: Vec<_> =
            units.iter().copied().chain(units.iter().map(|unit| unit.recip())).collect();
        let both = upload(&both, &[2, units.len(), 1], a.dtype(), a.device())?;
        let scaled = a * both.select(0, 1)?.unsqueeze(2)?;
        scaled.realize()?;
        Ok([scaled, both.select(0, 0)?])
    }
}

/// The largest power of two that is not above `x`, a positive normal number.
pub fn power_of_two(x: f64) -> f64 {
    f64::from_bits(x.to_bits() & f64::INFINITY.to_bits())
}

/// The right-hand sides of a batch of systems, broadcast against their matrices.
pub struct Sides {
    /// `[batch, rows, sides]`, in the dtype that the systems are solved in.
    pub columns: Tensor,
    matrices: Batch,
    broadcast: Batch,
    are_vectors: bool,
}

impl Sides {
    /// `b` for the matrices `a` of `batch`. It is a vector, or else a batch of matrices.
    pub fn new(batch: &Batch, a: &Tensor, b: &Tensor) -> Result<Self> {
        Self::with(batch, a, b, b.rank() == 1)
    }

    /// The same, except that `b` may also be one vector for each matrix.
    pub fn or_vectors(batch: &Batch, a: &Tensor, b: &Tensor) -> Result<Self> {
        let one_each = b.shape().split_last() == Some((&a.shape()[1], &batch.0));
        Self::with(batch, a, b, b.rank() == 1 || one_each)
    }

    fn with(batch: &Batch, a: &Tensor, b: &Tensor, are_vectors: bool) -> Result<Self> {
        require_real(b.dtype())?;
        let columns = if are_vectors { b.unsqueeze(-1)? } else { b.clone() };
        let (left, right) = ([&batch.0, &a.shape()[1..]].concat(), b.shape());
        let Some((axes, &[rows, sides])) = columns.shape().split_last_chunk() else {
            bail!(Shape, "the right-hand side must be a vector or matrices, not {right:?}");
        };
        ensure!(rows == a.shape()[1], Shape, "the numbers of rows differ: {left:?} and {right:?}");
        let Ok(axes) = broadcast_shapes(&batch.0, axes) else {
            bail!(Shape, "batch sizes differ: {left:?} and {right:?}");
        };
        let columns = columns.to_dtype(a.dtype().promote(b.dtype()));
        let columns = columns.broadcast_to([&axes, &[rows, sides][..]].concat())?;
        let broadcast = Batch(axes);
        Ok(Self {
            columns: broadcast.join(&columns)?,
            matrices: batch.clone(),
            broadcast,
            are_vectors,
        })
    }

    /// `a` in the dtype that the systems are solved in.
    pub fn promote(&self, a: &Tensor) -> Tensor {
        a.to_dtype(self.columns.dtype())
    }

    /// `x`, which has an entry for each matrix, with one for each system.
    pub fn spread(&self, x: &Tensor) -> Result<Tensor> {
        let shape = [&self.broadcast.0, &x.shape()[1..]].concat();
        self.broadcast.join(&self.matrices.restore(x)?.broadcast_to(shape)?)
    }

    /// `x`, whose last axis counts the right-hand sides, in the form that they were given in.
    pub fn restore(&self, x: &Tensor) -> Result<Tensor> {
        let x = self.broadcast.restore(&x.contiguous()?)?;
        if self.are_vectors { x.squeeze(-1) } else { Ok(x) }
    }
}

/// The batch, the rows and the columns.
pub fn sizes(a: &Tensor) -> [usize; 3] {
    std::array::from_fn(|axis| a.shape()[axis])
}

pub fn transposed(a: &Tensor) -> Result<Tensor> {
    a.transpose(1, 2)
}

pub fn diagonal(a: &Tensor) -> Result<Tensor> {
    a.diagonal(0, 1, 2)
}

/// An identity of `rows` by `columns` for each matrix of `like`.
pub fn identity(rows: usize, columns: usize, like: &Tensor) -> Result<Tensor> {
    let one = Tensor::eye(rows, columns, like.dtype(), like.device())?;
    one.broadcast_to([like.shape()[0], rows, columns])
}

/// Zeros of the dtype and on the device of `like`.
pub fn zeros<const N: usize>(shape: [usize; N], like: &Tensor) -> Result<Tensor> {
    Tensor::zeros(shape, like.dtype(), like.device())
}

/// The matrices whose row `i` is row `order[i]` of those of `a`.
pub fn reordered(a: &Tensor, order: &Tensor) -> Result<Tensor> {
    a.gathered(1, &order.unsqueeze(2)?.broadcast_to(a.shape())?, Indices::Trusted)
}
