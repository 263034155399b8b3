//! The stabilised biconjugate gradients of van der Vorst, preconditioned on the right.

use super::{Correction, Solution, SolveOptions, System, copied, solve, stored};
use crate::sparse::Operator;
use crate::sparse::watch::Iterate;
use crate::{Result, Tensor};

/// Solves `A·x = b` by BiCGStab, for any square `A`. An iteration applies `A` and the preconditioner
/// twice each. The residual does not fall steadily, and the count of iterations swings with rounding.
/// After a breakdown, the method starts afresh from the iterate before it.
///
/// # Errors
/// As [`cg`](super::cg).
#[track_caller]
pub fn bicgstab(a: &dyn Operator, b: &Tensor, options: SolveOptions<'_>) -> Result<Solution> {
    let _call = b.enter("sparse::bicgstab")?;
    solve(a, b, options, bicgstab, &|system, shadow, course, watch| {
        let square = shadow.dot(shadow)?;
        let first = State {
            system,
            shadow: shadow.clone(),
            x: stored(shadow.zeros_like()?)?,
            residual: copied(shadow)?,
            direction: copied(shadow)?,
            overlap: square.clone(),
            square,
        };
        Ok(Correction::of(watch.run(first, course)?, |state| state.x))
    })
}

#[derive(Clone)]
struct State<'a> {
    system: &'a System<'a>,
    /// The first residual.
    shadow: Tensor,
    x: Tensor,
    residual: Tensor,
    direction: Tensor,
    /// The shadow times the residual.
    overlap: Tensor,
    square: Tensor,
}

impl Iterate for State<'_> {
    fn step(&self) -> Result<Self> {
        let (system, shadow) = (self.system, self.shadow.clone());
        let along = system.precondition(&self.direction)?;
        let image = system.matrix.apply(&along)?;
        let slope = shadow.dot(&image)?;
        let length = &self.overlap / &slope;
        let (halfway, rest) = (&self.x + &length * along, &self.residual - length * &image);
        Tensor::realize_all(&[&halfway, &rest])?;

        let across = system.precondition(&rest)?;
        let turned = system.matrix.apply(&across)?;
        // If the first half has solved the system, nothing is left to turn.
        let turned_square = turned.dot(&turned)?;
        let weight = stored(turned_square.eq(0).if_else(0, turned.dot(&rest)? / &turned_square))?;
        let (x, residual) = (halfway + &weight * across, rest - &weight * turned);
        Tensor::realize_all(&[&x, &residual])?;

        let overlap = shadow.dot(&residual)?;
        let persistence = &overlap / slope / &weight;
        let direction = stored(&residual + persistence * (&self.direction - weight * image))?;
        let square = residual.dot(&residual)?;
        Ok(Self { system, shadow, x, residual, direction, overlap, square })
    }

    fn square(&self) -> &Tensor {
        &self.square
    }
}
