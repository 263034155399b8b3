//! Preconditioners: operators that are close to a matrix's inverse, and cheap to apply.

mod amg;
mod approximate_inverse;
mod block_jacobi;
mod constant;
mod dissection;
mod incomplete;
mod threshold_cholesky;
mod triangular;

use twinsor_core::{bail, ensure};

pub use self::amg::{Amg, AmgOptions};
pub use self::approximate_inverse::ApproximateInverse;
pub use self::block_jacobi::BlockJacobi;
pub use self::incomplete::{Ic0, Ilu0, Ilut};
pub use self::threshold_cholesky::Ict;
use super::measure::read;
use super::operator::Form;
use super::{Csr, Operator};
use crate::{Result, Tensor};

/// Division by a matrix's diagonal. It evens out rows of different scales at next to no cost, and
/// [`cg`](super::cg) on a [`Csr`] takes it into its own kernels.
#[derive(Clone, Debug)]
pub struct Jacobi {
    reciprocals: Tensor,
}

impl Jacobi {
    /// That of `matrix`, computed on its device. This waits.
    ///
    /// # Errors
    /// If the matrix is not square, or its diagonal holds a 0 or a value that is not finite.
    #[track_caller]
    pub fn new(matrix: &Csr) -> Result<Self> {
        let _call = matrix.values.enter("Jacobi::new")?;
        let order = matrix.order()?;
        let diagonal = matrix.diagonal()?;
        let reciprocals = diagonal.reciprocal();
        reciprocals.realize()?;
        let unfit = !(diagonal.isfinite() & reciprocals.isfinite());
        if order > 0 && unfit.any(0)?.to_scalar()? {
            let row: i32 = unfit.argmax(0)?.to_scalar()?;
            let value = read(&diagonal.select(0, row)?)?;
            bail!(Numerical, "cannot divide by the diagonal, which is {value:?} in row {row}");
        }
        Ok(Self { reciprocals })
    }
}

impl Operator for Jacobi {
    #[track_caller]
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let _call = x.enter("Operator::apply")?;
        require_rows(x, self.reciprocals.numel())?;
        (self.reciprocals.laid_along(0, x.rank())? * x).checked()
    }

    fn form(&self) -> Form<'_> {
        Form::Diagonal(&self.reciprocals)
    }
}

/// Refuses an `x` that is no vector or matrix of so many rows.
fn require_rows(x: &Tensor, rows: usize) -> Result<()> {
    let shape = x.shape();
    ensure!(
        matches!(*shape, [first] | [first, _] if first == rows),
        Shape,
        "the preconditioner takes a vector or a matrix of {rows} rows, not {shape:?}"
    );
    Ok(())
}
