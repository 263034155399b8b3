//! Matrix products and convolutions, which wait for the expression that follows them.

use std::sync::{Arc, Mutex};

use super::bindings::Bindings;
use super::lazy_expr::{LazyExpr, Products};
use super::matmul::merge_batches;
use super::{RawTensor, Source};
use crate::backend::Call;
use crate::device::{CheckSet, Storage};
use crate::dtype::byte_len;
use crate::expr::NodeRule;
use crate::layout::element_count;
use crate::op::{Conv, ConvGeometry, Fused, Matmul, Op, Operand};
use crate::{Arith, DType, Layout, Result, Scalar, Shape, Site, lock};

/// A product that runs either with the one lazy expression that holds it as its epilogue, or on its
/// own, once, for all the lazy expressions that hold it.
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

/// Stored operands, in the shapes that their op takes.
struct Factors {
    pairing: Pairing,
    lhs: RawTensor,
    rhs: RawTensor,
}

impl Drop for Factors {
    fn drop(&mut self) {
        self.storages().for_each(|storage| storage.release_lazily());
    }
}

/// Which elements of the factors meet in each sum.
pub(super) enum Pairing {
    Matmul,
    Conv([ConvGeometry; 3]),
}

impl RawTensor {
    /// A pending product of `shape`, summed in the arithmetic type of `dtype` and brought into
    /// `dtype`. Each factor is broadcast to the shape beside it.
    pub(super) fn product(
        pairing: Pairing,
        [lhs, rhs]: [(&Self, &[usize]); 2],
        shape: &[usize],
        dtype: DType,
    ) -> Result<Self> {
        let device = &lhs.0.device;
        if lhs.0.is_empty() || rhs.0.is_empty() || shape.contains(&0) {
            return Self::full(Scalar::Integer(0), shape, dtype, device);
        }
        device.admit(byte_len(dtype, element_count(shape)?))?;

        let factor = |(tensor, shape): (&Self, &[usize])| {
            let as_is = Arith::of(tensor.dtype) == Arith::of(dtype);
            let tensor = if as_is { tensor } else { &tensor.cast(dtype)? };
            tensor.broadcast(shape)?.realized()
        };
        let factors = Factors { pairing, lhs: factor(lhs)?, rhs: factor(rhs)? };
        factors.storages().for_each(|storage| storage.hold_lazily());
        let state = Mutex::new(State::Waiting(factors));
        let mut lazy = bare(dtype);
        lazy.product =
            Some(Arc::new(Product { shape: shape.into(), dtype, site: Site::current(), state }));
        lazy.into_tensor(shape, device)
    }

    /// Ends a piece of a composition: stores this value in a `window` of the op's output, after the
    /// op's `epilogue` if it has one. Where a product may write to that window, one that the value
    /// starts from takes all that follows it into its own kernel.
    pub(crate) fn finish(
        self,
        epilogue: Option<&Fused>,
        output: &Operand,
        window: &dyn Fn(&Layout) -> Layout,
        call: &Call<'_>,
    ) -> Result<()> {
        let target = Self::of(output, call).view(window(&output.layout));
        let mut lazy = LazyExpr::default();
        let value = lazy.include(&self.reshape(target.shape())?, Products::Defer)?;
        drop(self);
        if let Some(epilogue) = epilogue {
            lazy.follow(value, epilogue, window, call);
        }
        if target.layout.offset == 0 && target.layout.is_contiguous() {
            lazy.store(&target)
        } else {
            lazy.store_apart(&target)
        }
    }
}

/// The epilogue that changes nothing.
fn bare(dtype: DType) -> LazyExpr {
    let mut lazy = LazyExpr::default();
    lazy.node(NodeRule::Product, dtype);
    lazy
}

impl Product {
    /// The product, if it has run on its own.
    pub fn result(&self) -> Option<Arc<Storage>> {
        match &*lock(&self.state) {
            State::Waiting(_) => None,
            State::Stored(storage) => Some(storage.clone()),
        }
    }

    /// Shows `look` the memory that the product has yet to read.
    pub fn for_each_read(&self, look: &mut dyn FnMut(&Arc<Storage>)) {
        if let State::Waiting(factors) = &*lock(&self.state) {
            factors.storages().for_each(look);
        }
    }

    /// Adds to `checks` those behind the product.
    pub fn add_checks(&self, checks: &mut CheckSet) -> Result<()> {
        match &*lock(&self.state) {
            State::Waiting(Factors { lhs, rhs, .. }) => {
                lhs.add_checks(checks).and(rhs.add_checks(checks))
            }
            State::Stored(storage) => storage.add_checks(&Layout::contiguous(&self.shape), checks),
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
    pub fn run_with(&self, epilogue: &LazyExpr, output: &RawTensor) -> Result<bool> {
        let State::Waiting(factors) = &*lock(&self.state) else { return Ok(false) };
        let _scope = Site::resume(self.site);
        Ok(epilogue.fits(2, &output.device)
            && factors.run(epilogue, &output.reshape(&self.shape)?)?)
    }
}

impl Factors {
    fn storages(&self) -> impl Iterator<Item = &Arc<Storage>> {
        [&self.lhs, &self.rhs].into_iter().filter_map(|factor| match &factor.source {
            Source::Stored(storage) => Some(storage),
            Source::Pending(_) | Source::Failed(_) => None,
        })
    }

    /// Runs nothing, and says so, if a leaf of the epilogue cannot be seen in the product's shape.
    fn run(&self, epilogue: &LazyExpr, output: &RawTensor) -> Result<bool> {
        let mut bindings = Bindings::default();
        let (lhs, rhs) = (bindings.operand(&self.lhs)?, bindings.operand(&self.rhs)?);
        let mut epilogue = epilogue.bind(&[epilogue.root()], &mut bindings);
        for input in &mut epilogue.inputs {
            let Some(layout) = input.layout.reshape(output.shape()) else { return Ok(false) };
            input.layout = layout;
        }
        let (device, output) = (&output.device, bindings.operand(output)?);
        let op = match self.pairing {
            Pairing::Matmul => {
                let mut op = Matmul { lhs, rhs, epilogue, output };
                merge_batches(&mut op);
                Op::Matmul(op)
            }
            Pairing::Conv(geometries) => {
                Op::Conv(Conv { input: lhs, weight: rhs, geometries, epilogue, output })
            }
        };
        device.execute(&op, &bindings.0)?;
        Ok(true)
    }
}
