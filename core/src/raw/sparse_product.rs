//! Products with a sparse matrix.

use super::RawTensor;
use super::bindings::Bindings;
use super::lazy_expr::{LazyExpr, Products};
use crate::expr::{Binary, NodeRule};
use crate::op::{Op, Search, SparseProduct};
use crate::{Result, Scalar};

/// A matrix as a [`SparseProduct`] takes it, except that it may be empty.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the op describes each")]
pub struct SparseRows<'a> {
    pub offsets: &'a RawTensor,
    pub blocks: &'a RawTensor,
    pub indices: &'a RawTensor,
    pub values: &'a RawTensor,
}

impl SparseRows<'_> {
    /// The product with `dense`, a matrix of the values' dtype.
    pub fn product(self, dense: &RawTensor) -> Result<RawTensor> {
        if self.values.is_empty() || dense.is_empty() {
            return RawTensor::full(
                Scalar::Integer(0),
                &self.shape(dense),
                dense.dtype,
                &dense.device,
            );
        }
        self.run(dense, None, Bindings::default())
    }

    /// The product with the vector `direction`, and the three scalars of a [`Search`]. The matrix is
    /// square and has entries.
    pub fn search(
        self,
        direction: &RawTensor,
        residual: &RawTensor,
        weights: Option<&RawTensor>,
    ) -> Result<(RawTensor, [RawTensor; 3])> {
        let scalars = RawTensor::allocate(&[3], direction.dtype, &direction.device)?;
        let mut bindings = Bindings::default();
        let search = Search {
            residual: bindings.operand(residual)?,
            weights: bindings.optional(weights)?,
            scalars: bindings.operand(&scalars)?,
        };
        let column = direction.view(direction.layout.insert(1, 1, 1));
        let image = self.run(&column, Some(search), bindings)?;
        let each = [0, 1, 2].map(|index| scalars.view(scalars.layout.select(0, index)));
        Ok((image.view(image.layout.select(1, 0)), each))
    }

    fn shape(self, dense: &RawTensor) -> [usize; 2] {
        [self.offsets.shape()[0] - 1, dense.shape()[1]]
    }

    fn run(
        self,
        dense: &RawTensor,
        search: Option<Search>,
        mut bindings: Bindings,
    ) -> Result<RawTensor> {
        let result = RawTensor::allocate(&self.shape(dense), dense.dtype, &dense.device)?;
        let op = SparseProduct {
            offsets: bindings.operand(self.offsets)?,
            blocks: bindings.operand(self.blocks)?,
            indices: bindings.operand(self.indices)?,
            values: bindings.operand(self.values)?,
            dense: bindings.operand(dense)?,
            output: bindings.operand(&result)?,
            search: search.map(Box::new),
        };
        dense.device.execute(&Op::SparseProduct(op), &bindings.0)?;
        Ok(result)
    }
}

/// What a step of conjugate gradients starts from: vectors of one length and dtype, and two of the
/// scalars of a [`Search`].
#[expect(missing_docs, reason = "`advance` shows what each is")]
pub struct Descent<'a> {
    pub x: &'a RawTensor,
    pub residual: &'a RawTensor,
    pub direction: &'a RawTensor,
    pub image: &'a RawTensor,
    pub weights: Option<&'a RawTensor>,
    pub length: &'a RawTensor,
    pub persistence: &'a RawTensor,
}

impl Descent<'_> {
    /// The operands that a backend has to bind for [`advance`](Self::advance).
    pub const OPERANDS: usize = 10;

    /// The next `x`, residual and direction, in one launch. The lazy expression is written out,
    /// because growing it op by op would take the host longer than the launch takes a GPU.
    pub fn advance(self) -> Result<[RawTensor; 3]> {
        use Binary::{Add, Mul, Sub};
        let (shape, dtype, mut lazy) = (self.x.shape(), self.x.dtype, LazyExpr::default());
        let mut read = |tensor: &RawTensor| lazy.include(&tensor.broadcast(shape)?, Products::Run);
        let (x, residual, direction) = (read(self.x)?, read(self.residual)?, read(self.direction)?);
        let (image, weights) = (read(self.image)?, self.weights.map(&mut read).transpose()?);
        let (length, persistence) = (read(self.length)?, read(self.persistence)?);

        let mut of = |function, a, b| lazy.node(NodeRule::Binary(function, [a, b]), dtype);
        let (step, change) = (of(Mul, length, direction), of(Mul, length, image));
        let (x, residual) = (of(Add, x, step), of(Sub, residual, change));
        let descent = weights.map_or(residual, |weights| of(Mul, weights, residual));
        let kept = of(Mul, persistence, direction);
        let roots = [x, residual, of(Add, kept, descent)];

        let new = || RawTensor::allocate(shape, dtype, &self.x.device);
        let vectors = [new()?, new()?, new()?];
        lazy.map(&roots, &vectors).map(|()| vectors)
    }
}
