//! The minimal residual method of Paige and Saunders: Lanczos's process, with a QR factorisation by Givens rotations.

use super::{Correction, Solution, SolveOptions, System, copied, solve, stored};
use crate::sparse::Operator;
use crate::sparse::watch::Iterate;
use crate::{Result, Tensor};

/// Solves `A·x = b` by MINRES, for a symmetric `A` that may be indefinite. The preconditioner must be symmetric and
/// positive definite. An iteration applies each of them once.
///
/// # Errors
/// As [`cg`](super::cg).
#[track_caller]
pub fn minres(a: &dyn Operator, b: &Tensor, options: SolveOptions<'_>) -> Result<Solution> {
    let _call = b.enter("sparse::minres")?;
    solve(a, b, options, minres, &|system, residual, course, watch| {
        let preconditioned = copied(&system.precondition(residual)?)?;
        let beta = stored(residual.dot(&preconditioned)?.sqrt())?;
        let (zeros, scalar) =
            (|| stored(residual.zeros_like()?), |value: f64| stored(beta.full_like(value)?));
        let first = State {
            system,
            x: zeros()?,
            residual: copied(residual)?,
            lanczos: [zeros()?, copied(residual)?],
            preconditioned,
            betas: [scalar(1.0)?, copied(&beta)?],
            directions: [zeros()?, zeros()?],
            rotation: [scalar(-1.0)?, scalar(0.0)?],
            above: [scalar(0.0)?, scalar(0.0)?],
            left: copied(&beta)?,
            square: residual.dot(residual)?,
        };
        Ok(Correction::of(watch.run(first, course)?, |state| state.x))
    })
}

/// In each pair of vectors or norms, the latest is second.
#[derive(Clone)]
struct State<'a> {
    system: &'a System<'a>,
    x: Tensor,
    residual: Tensor,
    /// The Lanczos vectors, before they are preconditioned and divided by their `betas`.
    lanczos: [Tensor; 2],
    preconditioned: Tensor,
    betas: [Tensor; 2],
    directions: [Tensor; 2],
    /// The cosine and the sine of the latest rotation.
    rotation: [Tensor; 2],
    /// The two elements above the diagonal in the next column, as the rotations before the latest left them.
    above: [Tensor; 2],
    /// The norm of the residual, as the preconditioner measures it.
    left: Tensor,
    square: Tensor,
}

impl Iterate for State<'_> {
    fn step(&self) -> Result<Self> {
        let Self {
            system,
            lanczos: [older, old],
            betas: [old_beta, beta],
            rotation: [cos, sin],
            ..
        } = self;
        let unit = stored(&self.preconditioned / beta)?;
        let image = stored(system.matrix.apply(&unit)? - beta / old_beta * older)?;
        let alpha = unit.dot(&image)?;
        let new = stored(image - &alpha / beta * old)?;
        let preconditioned = system.precondition(&new)?;
        let new_beta = new.dot(&preconditioned)?.sqrt();

        let [far, near] = &self.above;
        let (delta, unrotated) = (cos * near + sin * &alpha, sin * near - cos * &alpha);
        let gamma = (unrotated.square() + new_beta.square()).sqrt();
        let (above, rotation) =
            ([sin * &new_beta, -cos * &new_beta], [unrotated / &gamma, &new_beta / &gamma]);
        let (length, left) = (&rotation[0] * &self.left, &rotation[1] * &self.left);
        let scalars =
            [&new_beta, &delta, &gamma, &length, &left].into_iter().chain(&above).chain(&rotation);
        Tensor::realize_all(&Vec::from_iter(scalars))?;

        let direction = (unit - far * &self.directions[0] - delta * &self.directions[1]) / &gamma;
        let x = &self.x + &length * &direction;
        let residual = rotation[1].square() * &self.residual - length / gamma * &new;
        Tensor::realize_all(&[&direction, &x, &residual])?;
        Ok(Self {
            system,
            x,
            square: residual.dot(&residual)?,
            residual,
            lanczos: [old.clone(), new],
            preconditioned,
            betas: [beta.clone(), new_beta],
            directions: [self.directions[1].clone(), direction],
            rotation,
            above,
            left,
        })
    }

    fn square(&self) -> &Tensor {
        &self.square
    }
}
