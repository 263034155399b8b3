//! Conjugate gradients, as the textbook has them and in three launches.

use twinsor_core::raw::sparse_product::Descent;

use super::{Correction, Solution, SolveOptions, System, copied, solve, stored};
use crate::sparse::operator::Form;
use crate::sparse::watch::Iterate;
use crate::sparse::{Csr, Operator};
use crate::{Result, Tensor};

/// Solves `A·x = b` by conjugate gradients. `A` and the preconditioner must be symmetric and
/// definite. An iteration applies each of them once.
///
/// # Errors
/// If the tolerance is not met: see [`Unconverged`](crate::sparse::Unconverged). If `b` is not of
/// finite f32 or f64, or an operator changes the shape or the dtype.
#[doc(alias = "conjugate_gradient", alias = "pcg")]
#[track_caller]
pub fn cg(a: &dyn Operator, b: &Tensor, options: SolveOptions<'_>) -> Result<Solution> {
    let _call = b.enter("sparse::cg")?;
    solve(a, b, options, cg, &|system, residual, course, watch| {
        let x = stored(residual.zeros_like()?)?;
        let direction = copied(&system.precondition(residual)?)?;
        let vectors = [x, residual.clone(), direction];
        match Fusible::of(system, residual) {
            Some(system) => {
                Ok(Correction::of(watch.run(Fused::at(system, vectors)?, course)?, |state| state.x))
            }
            None => {
                let [x, residual, direction] = vectors;
                let energy = residual.dot(&direction)?;
                let square = energy.clone();
                let first = Plain { system, x, residual, direction, energy, square };
                Ok(Correction::of(watch.run(first, course)?, |state| state.x))
            }
        }
    })
}

/// The method of Hestenes and Stiefel, for any operators.
#[derive(Clone)]
struct Plain<'a> {
    system: &'a System<'a>,
    x: Tensor,
    residual: Tensor,
    direction: Tensor,
    /// The residual times the preconditioned residual.
    energy: Tensor,
    square: Tensor,
}

impl Iterate for Plain<'_> {
    fn step(&self) -> Result<Self> {
        let system = self.system;
        let image = system.matrix.apply(&self.direction)?;
        let length = &self.energy / self.direction.dot(&image)?;
        let x = &self.x + &length * &self.direction;
        let residual = &self.residual - length * image;
        Tensor::realize_all(&[&x, &residual])?;

        let square = residual.dot(&residual)?;
        let descent = system.precondition(&residual)?;
        let energy = match system.preconditioner {
            Some(_) => residual.dot(&descent)?,
            None => square.clone(),
        };
        let direction = stored(descent + &energy / &self.energy * &self.direction)?;
        Ok(Self { system, x, residual, direction, energy, square })
    }

    fn square(&self) -> &Tensor {
        &self.square
    }
}

/// A system whose inner products the sparse product's own kernel can take.
#[derive(Clone, Copy)]
struct Fusible<'a> {
    matrix: &'a Csr,
    /// The diagonal preconditioner.
    weights: Option<&'a Tensor>,
}

impl<'a> Fusible<'a> {
    fn of(system: &System<'a>, vector: &Tensor) -> Option<Self> {
        let Form::Sparse(matrix) = system.matrix.operator.form() else { return None };
        let weights = match system.preconditioner.map(|inverse| inverse.operator.form()) {
            None => None,
            Some(Form::Diagonal(weights)) => Some(weights),
            Some(_) => return None,
        };
        let fits = system.matrix.shape.len() == 1
            && vector.raw().device().backend().max_operands() >= Descent::OPERANDS
            && matrix.nnz() > 0
            && matrix.pattern.joints.is_none()
            && weights.iter().chain([&matrix.values()]).all(|own| own.dtype() == vector.dtype());
        fits.then_some(Self { matrix, weights })
    }
}

/// The method with all of an iteration's inner products in one place, beside the product, so that
/// one map can then move all three vectors. See [`Search`](twinsor_core::op::Search).
#[derive(Clone)]
struct Fused<'a> {
    system: Fusible<'a>,
    x: Tensor,
    residual: Tensor,
    direction: Tensor,
    image: Tensor,
    /// How far to go along the direction.
    length: Tensor,
    /// How much of the direction the next one keeps.
    persistence: Tensor,
    square: Tensor,
}

impl<'a> Fused<'a> {
    fn at(system: Fusible<'a>, [x, residual, direction]: [Tensor; 3]) -> Result<Self> {
        let Fusible { matrix: Csr { pattern, values }, weights } = system;
        let (image, scalars) = pattern.pieces(values).search(
            direction.raw(),
            residual.raw(),
            weights.map(Tensor::raw),
        )?;
        let (image, [length, persistence, square]) =
            (Tensor::from_raw(image), scalars.map(Tensor::from_raw));
        Ok(Self { system, x, residual, direction, image, length, persistence, square })
    }
}

impl Iterate for Fused<'_> {
    fn step(&self) -> Result<Self> {
        let descent = Descent {
            x: self.x.raw(),
            residual: self.residual.raw(),
            direction: self.direction.raw(),
            image: self.image.raw(),
            weights: self.system.weights.map(Tensor::raw),
            length: self.length.raw(),
            persistence: self.persistence.raw(),
        };
        Self::at(self.system, descent.advance()?.map(Tensor::from_raw))
    }

    fn square(&self) -> &Tensor {
        &self.square
    }
}
