//! Linear maps that are known only by what they do to a vector.

use twinsor_core::{Site, ensure};

use super::Csr;
use crate::{BackwardOptions, Result, Tensor, enable_grad};

/// A linear map, as the solvers take matrices and preconditioners: a [`Csr`], a dense [`Tensor`], a
/// closure, or a type of your own.
///
/// It is called with tensors of the shape, dtype and device of the solver's vector, which may have
/// any number of axes, and must return the like. Solvers run ahead of what they have seen of the
/// residual, and then go back. So it is called somewhat more often than iterations are counted,
/// perhaps with NaNs, and should answer the same input in the same way. An error from it ends the solve.
/// It runs under [`no_grad`](crate::no_grad), but for the few calls by which a solution gets its gradient.
///
/// ```
/// use twinsor::sparse::{SolveOptions, cg};
/// use twinsor::{Device, Tensor};
///
/// // Three times each element, less its two neighbours on a ring.
/// let ring = |x: &Tensor| Ok(x * 3 - x.roll(1, 0)? - x.roll(-1, 0)?);
/// let b = Tensor::new([-3.0, 2.0, 3.0, 8.0], &Device::cpu())?;
/// let solution = cg(&ring, &b, SolveOptions::default())?;
/// assert_eq!(solution.x.round().to_vec::<f64>()?, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
pub trait Operator {
    /// The image of `x`.
    ///
    /// # Errors
    /// If `x` does not fit the operator.
    fn apply(&self, x: &Tensor) -> Result<Tensor>;

    #[doc(hidden)]
    fn form(&self) -> Form<'_> {
        Form::Opaque
    }
}

/// What a solver may know of an operator, to fuse it with its own steps. Users cannot name this.
pub enum Form<'a> {
    Opaque,
    Sparse(&'a Csr),
    /// The elements of a diagonal matrix.
    Diagonal(&'a Tensor),
    Dense(&'a Tensor),
    /// The same map, as one that depends on no tracked tensor.
    Constant(&'a dyn Operator),
}

impl<F: Fn(&Tensor) -> Result<Tensor>> Operator for F {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let _users_code = Site::resume(None);
        self(x)
    }
}

impl Operator for Csr {
    #[track_caller]
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        self.matmul(x)
    }

    fn form(&self) -> Form<'_> {
        Form::Sparse(self)
    }
}

impl Operator for Tensor {
    #[track_caller]
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        self.matmul(x)
    }

    fn form(&self) -> Form<'_> {
        Form::Dense(self)
    }
}

/// A tensor that is tracked if `operator`, which takes the like of `x`, depends on one that is. A
/// closure may have captured anything, so only a product can tell.
pub(super) fn tracked_part(operator: &dyn Operator, x: &Tensor) -> Result<Tensor> {
    match operator.form() {
        Form::Sparse(matrix) => Ok(matrix.values.clone()),
        Form::Diagonal(elements) | Form::Dense(elements) => Ok(elements.clone()),
        Form::Opaque | Form::Constant(_) => operator.apply(&x.detach()),
    }
}

/// An operator that outlives the call that was lent it.
pub(super) type Owned = Box<dyn Operator + Send + Sync>;

/// The transpose of `operator`, which takes the like of `x`. That of a closure is its backward pass, so there is none
/// if no gradient flows through it.
pub(super) fn transposed(operator: &dyn Operator, x: &Tensor) -> Result<Option<Owned>> {
    let operator = match operator.form() {
        Form::Sparse(matrix) => return Ok(Some(Box::new(matrix.detach().transpose()?))),
        Form::Dense(matrix) if matrix.rank() == 2 => {
            return Ok(Some(Box::new(matrix.detach().t()?)));
        }
        Form::Constant(operator) => operator,
        Form::Opaque | Form::Diagonal(_) | Form::Dense(_) => operator,
    };
    let probe = x.detach().requires_grad();
    let image = enable_grad(|| operator.apply(&probe))?;
    Ok(image.is_tracked().then(|| Box::new(Backward { probe, image }) as Owned))
}

/// The transpose of the linear map that took `probe` to `image`.
struct Backward {
    probe: Tensor,
    image: Tensor,
}

impl Operator for Backward {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let options = BackwardOptions::default().gradient(x).retain_graph(true);
        let [gradient] = self.image.grad([&self.probe], options)?;
        Ok(gradient.detach())
    }
}

/// An operator on tensors of `shape`, as one on vectors whose answers are checked.
#[derive(Clone, Copy)]
pub(super) struct Flattened<'a> {
    pub operator: &'a dyn Operator,
    pub shape: &'a [usize],
    pub image_shape: &'a [usize],
    /// What errors call it.
    pub role: &'static str,
}

impl Flattened<'_> {
    pub fn apply(&self, vector: &Tensor) -> Result<Tensor> {
        let image = self.operator.apply(&vector.reshaped(self.shape)?)?;
        vector.raw().accepts(image.raw())?;
        let Self { role, shape, image_shape, .. } = *self;
        let (dtype, new_dtype, new_shape) = (vector.dtype(), image.dtype(), image.shape());
        ensure!(new_shape == image_shape, Shape, "the {role} turns {shape:?} into {new_shape:?}");
        ensure!(new_dtype == dtype, DType, "the {role} turns {dtype} into {new_dtype}");
        // Solvers read it several times, in kernels that should not depend on how it was made.
        image.realize()?;
        image.reshaped(&[image.numel()])
    }
}
