//! LSQR, of Paige and Saunders: least squares by Golub-Kahan bidiagonalisation.

use twinsor_core::{bail, ensure};

use super::{Correction, Solution, SolveOptions, System, copied, judged, stored};
use crate::sparse::Operator;
use crate::sparse::operator::{Flattened, Form, tracked_part, transposed};
use crate::sparse::watch::Iterate;
use crate::{Result, Tensor};

/// The `x` that makes `‖b - A·x‖` least, for an `A` of any shape and rank. Of several such, it is the nearest to the
/// guess. An iteration applies `A` and its transpose once each.
///
/// The tolerance and [`Solution::residual`] are those of the normal equations: `‖Aᵀ(b - A·x)‖ / ‖Aᵀb‖`. A closure's
/// transpose is its backward pass, and it needs a guess to show the shape of `x`. The solution is not differentiable.
///
/// # Errors
/// As [`cg`](super::cg). Also if there is a preconditioner, or a closure has no gradient or no guess.
///
/// ```
/// # use twinsor::sparse::{Csr, SolveOptions, lsqr};
/// # use twinsor::{Device, Tensor};
/// let a = Csr::from_triplets([(0, 0, 1.0), (1, 0, 1.0)], [2, 1], &Device::cpu())?;
/// let mean = lsqr(&a, &Tensor::new([1.0, 5.0], a.device())?, SolveOptions::default())?.x;
/// assert_eq!(mean.round().to_vec::<f64>()?, [3.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn lsqr(a: &dyn Operator, b: &Tensor, options: SolveOptions<'_>) -> Result<Solution> {
    let _call = b.enter("sparse::lsqr")?;
    ensure!(
        options.preconditioner.is_none(),
        Argument,
        "takes no preconditioner: scale the columns instead"
    );
    let with_rows = |rows: usize| [&[rows], b.shape().get(1..).unwrap_or_default()].concat();
    let shape = &match (a.form(), &options.guess) {
        (Form::Sparse(matrix), _) => with_rows(matrix.shape()[1]),
        (Form::Dense(matrix), _) if matrix.rank() == 2 => with_rows(matrix.shape()[1]),
        (_, Some(guess)) => guess.shape().into(),
        (_, None) => bail!(
            Argument,
            "needs a guess, such as zeros, to know the shape that the operator takes"
        ),
    };
    let Some(transpose) = transposed(a, &Tensor::zeros(&shape[..], b.dtype(), b.device())?)? else {
        bail!(Argument, "no gradient flows through the operator, so its transpose is not known");
    };
    let back = Flattened {
        operator: &*transpose,
        shape: b.shape(),
        image_shape: shape,
        role: "transposed operator",
    };
    let matrix = Flattened { operator: a, shape, image_shape: b.shape(), role: "operator" };
    let system = System { matrix, preconditioner: None, transposed: Some(back) };

    let solution = judged(&system, b, options, &|system, residual, course, watch| {
        let (left, beta) = normalized(residual.clone())?;
        let (right, alpha) = normalized(system.defect(&left)?)?;
        let (x, direction) = (stored(right.zeros_like()?)?, copied(&right)?);
        let (pivot, square) = (copied(&alpha)?, stored((&alpha * &beta).square())?);
        let first = State { system, x, left, right, direction, alpha, pivot, rest: beta, square };
        Ok(Correction::of(watch.run(first, course)?, |state| state.x))
    })?;
    let of_matrix = tracked_part(a, &solution.x)?;
    let why = "`lsqr` is not differentiable (`linalg::lstsq` is)";
    Ok(Solution { x: solution.x.without_gradient(&[&of_matrix, b], why), ..solution })
}

#[derive(Clone)]
struct State<'a> {
    system: &'a System<'a>,
    x: Tensor,
    /// The latest vectors of the two bases.
    left: Tensor,
    right: Tensor,
    direction: Tensor,
    /// The norm that `right` had.
    alpha: Tensor,
    /// The last diagonal element of the rotated matrix, and the last element of the rotated right-hand side.
    pivot: Tensor,
    rest: Tensor,
    /// That of the residual of the normal equations.
    square: Tensor,
}

impl Iterate for State<'_> {
    fn step(&self) -> Result<Self> {
        let system = self.system;
        let (left, beta) =
            normalized(system.matrix.apply(&self.right)? - &self.alpha * &self.left)?;
        let (right, alpha) = normalized(system.defect(&left)? - &beta * &self.right)?;

        let rho = (self.pivot.square() + beta.square()).sqrt();
        let (cos, sin) = (&self.pivot / &rho, beta / &rho);
        let (length, persistence) = (&cos * &self.rest / &rho, &sin * &alpha / rho);
        let (pivot, rest) = (-cos * &alpha, sin * &self.rest);
        let square = (&pivot * &rest).square();
        Tensor::realize_all(&[&length, &persistence, &pivot, &rest, &square])?;

        let (x, direction) =
            (&self.x + length * &self.direction, &right - persistence * &self.direction);
        Tensor::realize_all(&[&x, &direction])?;
        Ok(Self { system, x, left, right, direction, alpha, pivot, rest, square })
    }

    fn square(&self) -> &Tensor {
        &self.square
    }
}

/// A unit vector, or zeros, and the norm.
fn normalized(vector: Tensor) -> Result<(Tensor, Tensor)> {
    let vector = stored(vector)?;
    let norm = stored(vector.dot(&vector)?.sqrt())?;
    Ok((stored(vector / norm.eq(0).if_else(1, &norm))?, norm))
}
