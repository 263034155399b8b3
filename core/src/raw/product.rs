//! Matrix products, which wait for the expression that follows them.

use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::RawTensor;
use super::bindings::Bindings;
use super::formula::Formula;
use crate::device::{Storage, Storages};
use crate::dtype::{byte_len, summed};
use crate::expr::Rule;
use crate::layout::{broadcast_shapes, element_count, merge_axes};
use crate::op::{Matmul, Op};
use crate::{Arith, DType, Result, Scalar, Shape, Site, bail, lock};

/// A product that runs either with the one formula that holds it as its epilogue, or on its own,
/// once, for all the formulas that hold it.
pub(super) struct Product {
    shape: Shape,
    dtype: DType,
    site: Option<Site>,
    state: Mutex<State>,
}

#[expect(clippy::large_enum_variant, reason = "a product is already behind an `Arc`")]
enum State {
    Waiting(Factors),
    Stored(Arc<Storage>),
}

/// Stored operands, broadcast to the same batch axes.
struct Factors {
    lhs: RawTensor,
    rhs: RawTensor,
}

impl RawTensor {
    /// The pending product of `[.., rows, depth]` and `[.., depth, columns]`, with the batch axes
    /// broadcast. Its dtype is that of a sum of the promoted factors.
    pub fn matmul(&self, rhs: &Self) -> Result<Self> {
        self.matmul_as(rhs, summed(self.dtype.promote(rhs.dtype)))
    }

    /// [`matmul`](Self::matmul), summed in the arithmetic type of `dtype` and brought into `dtype`.
    pub fn matmul_as(&self, rhs: &Self, dtype: DType) -> Result<Self> {
        let ([left @ .., rows, depth], [right @ .., _, columns]) = (self.shape(), rhs.shape())
        else {
            bail!(Shape, "needs matrices, not {:?} and {:?}", self.shape(), rhs.shape());
        };
        let Ok(batch) = broadcast_shapes(left, right) else {
            bail!(Shape, "batch sizes differ: {:?} x {:?}", self.shape(), rhs.shape());
        };
        let batched = |matrix: [usize; 2]| batch.iter().copied().chain(matrix).collect::<Shape>();
        let shape = batched([*rows, *columns]);
        if self.is_empty() || rhs.is_empty() {
            return Self::full(Scalar::Integer(0), &shape, dtype, &self.device);
        }
        self.device.admit(byte_len(dtype, element_count(&shape)?))?;

        let factor = |tensor: &Self, matrix| {
            let as_is = Arith::of(tensor.dtype) == Arith::of(dtype);
            let tensor = if as_is { tensor.clone() } else { tensor.cast(dtype)? };
            tensor.realized()?.broadcast(&batched(matrix))
        };
        let factors =
            Factors { lhs: factor(self, [*rows, *depth])?, rhs: factor(rhs, [*depth, *columns])? };
        let state = Mutex::new(State::Waiting(factors));
        let mut formula = bare(dtype);
        formula.product =
            Some(Arc::new(Product { shape: shape.clone(), dtype, site: Site::current(), state }));
        formula.into_tensor(&shape, &self.device)
    }
}

/// The epilogue that changes nothing.
fn bare(dtype: DType) -> Formula {
    let mut formula = Formula::default();
    formula.node(Rule::Product, dtype);
    formula
}

impl Product {
    /// The product, if it has run on its own.
    pub fn result(&self) -> Option<Arc<Storage>> {
        match &*lock(&self.state) {
            State::Waiting(_) => None,
            State::Stored(storage) => Some(storage.clone()),
        }
    }

    /// The memory that it has yet to read.
    pub fn reads(&self) -> Storages {
        match &*lock(&self.state) {
            State::Waiting(Factors { lhs, rhs }) => {
                lhs.storage().into_iter().chain(rhs.storage()).collect()
            }
            State::Stored(_) => Storages::new(),
        }
    }

    /// Runs the product on its own, unless it has run.
    pub fn realize(&self) -> Result<Arc<Storage>> {
        let mut state = lock(&self.state);
        let factors = match &*state {
            State::Stored(storage) => return Ok(storage.clone()),
            State::Waiting(factors) => factors,
        };
        let _scope = Site::resume(self.site);
        let output = RawTensor::allocate(&self.shape, self.dtype, &factors.lhs.device)?;
        factors.run(&bare(self.dtype), &output)?;
        let storage = output.storage()?;
        *state = State::Stored(storage.clone());
        Ok(storage)
    }

    /// Stores `epilogue` of the product in `output`, if one kernel can, and says whether it did.
    pub fn run_with(&self, epilogue: &Formula, output: &RawTensor) -> Result<bool> {
        let State::Waiting(factors) = &*lock(&self.state) else { return Ok(false) };
        let _scope = Site::resume(self.site);
        Ok(epilogue.fits(2, &output.device)
            && factors.run(epilogue, &output.reshape(&self.shape)?)?)
    }
}

impl Factors {
    /// Runs nothing, and says so, if a leaf of the epilogue cannot be seen in the product's shape.
    fn run(&self, epilogue: &Formula, output: &RawTensor) -> Result<bool> {
        let mut bindings = Bindings::default();
        let mut op = Matmul {
            lhs: bindings.operand(&self.lhs)?,
            rhs: bindings.operand(&self.rhs)?,
            epilogue: epilogue.bind(&[epilogue.root()], &mut bindings),
            output: bindings.operand(output)?,
        };
        for input in &mut op.epilogue.inputs {
            let Some(layout) = input.layout.reshape(output.shape()) else { return Ok(false) };
            input.layout = layout;
        }
        merge_batches(&mut op);
        output.device.execute(&Op::Matmul(op), &bindings.0)?;
        Ok(true)
    }
}

/// Merges the batch axes, and turns those that share the right factor into more rows: a linear
/// layer over `[batch, tokens, features]` is one tall product.
fn merge_batches(op: &mut Matmul) {
    // The right factor takes part as a layout that repeats along the rows.
    let row_axis = op.output.layout.rank() - 2;
    let mut rhs = op.rhs.layout.insert(row_axis, op.output.layout.shape[row_axis], 0);
    let mut layouts: SmallVec<[_; 12]> =
        [&mut rhs, &mut op.lhs.layout, &mut op.output.layout].into_iter().collect();
    layouts.extend(op.epilogue.inputs.iter_mut().map(|input| &mut input.layout));

    let mut leading = merge_axes(&mut layouts, 0..row_axis + 1);
    if layouts[0].strides[leading - 1] != 0 {
        // There was one row, and merging dropped its axis.
        leading += merge_axes(&mut layouts, leading..leading);
    }
    if leading == 1 {
        leading += merge_axes(&mut layouts, 0..0);
    }
    drop(layouts);
    op.rhs.layout = rhs.select(leading - 1, 0);
}
