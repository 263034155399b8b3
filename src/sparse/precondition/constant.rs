//! Preconditioners that take their matrix as a constant.

use crate::sparse::operator::Form;
use crate::sparse::{Csr, Operator};
use crate::{Result, Tensor};

/// An `operator` that was made of a matrix without recording that. If the matrix was tracked, a backward pass through
/// what the operator gives is an error.
#[derive(Clone, Debug)]
pub(super) struct Constant<T> {
    pub operator: T,
    /// A number that stands for a tracked matrix in the graph of gradients.
    origin: Option<Tensor>,
}

const NO_GRADIENT: &str = "this preconditioner is not differentiable in its matrix";

impl<T> Constant<T> {
    pub fn new(operator: T, matrix: &Csr) -> Result<Self> {
        let origin = Tensor::zeros([], matrix.dtype(), matrix.device())?
            .without_gradient(&[&matrix.values], NO_GRADIENT);
        Ok(Self { operator, origin: origin.records().then_some(origin) })
    }
}

impl<T: Operator> Operator for Constant<T> {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let image = self.operator.apply(x)?;
        Ok(match &self.origin {
            Some(origin) => image.without_gradient(&[origin], NO_GRADIENT),
            None => image,
        })
    }

    fn form(&self) -> Form<'_> {
        Form::Constant(&self.operator)
    }
}

/// Makes an [`Operator`] of each type whose one field is a [`Constant`].
macro_rules! operators {
    ($($type:ty),*) => {$(
        impl $crate::sparse::Operator for $type {
            #[track_caller]
            fn apply(&self, x: &Tensor) -> Result<Tensor> {
                let _call = x.enter("Operator::apply")?;
                self.0.apply(x)
            }

            fn form(&self) -> $crate::sparse::operator::Form<'_> {
                self.0.form()
            }
        }
    )*};
}
pub(super) use operators;
