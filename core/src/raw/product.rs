//! Matrix products and convolutions, which wait for the expression that follows them.

use std::sync::{Arc, Mutex};

use smallvec::{SmallVec, smallvec};

use super::bindings::Bindings;
use super::lazy_expr::{LazyExpr, Products};
use super::matmul::merge_batches;
use super::{RawTensor, Source};
use crate::backend::Call;
use crate::blocks::Packing;
use crate::device::{CheckSet, Storage};
use crate::dtype::byte_len;
use crate::expr::{NodeId, NodeRule};
use crate::layout::element_count;
use crate::op::{Conv, ConvGeometry, Fused, Matmul, Op, Operand, PackedRows, QuantizedMatmul};
use crate::{Arith, DType, Layout, Result, Scalar, Shape, Site, lock};

/// A product that takes the first lazy expression to need it as its epilogue. If others hold it too, the
/// same launch stores its plain result for them.
pub(super) struct Product {
    shape: Shape,
    dtype: DType,
    site: Option<Site>,
    state: Mutex<State>,
}

#[allow(clippy::large_enum_variant, reason = "a product is already behind an `Arc`")]
enum State {
    Waiting(Operands),
    Stored(Arc<Storage>),
}

/// Stored operands, in the shapes that their op takes.
struct Operands {
    pairing: Pairing,
    lhs: RawTensor,
    rhs: RawTensor,
}

impl Drop for Operands {
    fn drop(&mut self) {
        self.storages().for_each(|storage| storage.release_lazily());
    }
}

/// Which elements of the operands meet in each sum.
pub(super) enum Pairing {
    Matmul,
    Conv([ConvGeometry; 3]),
    /// The right operand holds the words of a quantized matrix.
    Quantized(Packing),
}

impl RawTensor {
    /// A pending product of `shape`, summed in the arithmetic type of `dtype` and brought into
    /// `dtype`. Each operand is broadcast to the shape beside it.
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

        let operand = |(tensor, shape): (&Self, &[usize])| {
            let as_is = Arith::of(tensor.dtype) == Arith::of(dtype);
            let tensor = if as_is { tensor } else { &tensor.cast(dtype)? };
            tensor.broadcast(shape)?.realized()
        };
        Self::pending_product(pairing, [operand(lhs)?, operand(rhs)?], shape, dtype)
    }

    /// The same of stored operands that are as their op takes them, and not empty.
    pub(super) fn pending_product(
        pairing: Pairing,
        [lhs, rhs]: [Self; 2],
        shape: &[usize],
        dtype: DType,
    ) -> Result<Self> {
        let device = &lhs.device.clone();
        let operands = Operands { pairing, lhs, rhs };
        operands.storages().for_each(|storage| storage.hold_lazily());
        let state = Mutex::new(State::Waiting(operands));
        let mut lazy = bare(dtype);
        lazy.product =
            Some(Arc::new(Product { shape: shape.into(), dtype, site: Site::current(), state }));
        lazy.into_tensor(shape, device)
    }

    /// Ends a piece of a composition: stores this value in a `window` of the op's output, or if the op
    /// has an `epilogue`, each root of that in a window of its own output. Where a product may write
    /// to those windows, one that the value starts from takes all that follows it into its own kernel.
    pub(crate) fn finish<'a>(
        self,
        epilogue: Option<&Fused>,
        outputs: impl IntoIterator<Item = &'a Operand>,
        window: &dyn Fn(&Layout) -> Layout,
        call: &Call<'_>,
    ) -> Result<()> {
        let target = |output: &Operand| Self::of(output, call).view(window(&output.layout));
        let targets: SmallVec<[_; 2]> = outputs.into_iter().map(target).collect();
        let mut lazy = LazyExpr::default();
        let value = lazy.include(&self.reshape(targets[0].shape())?, Products::Defer)?;
        drop(self);
        let roots = match epilogue {
            Some(epilogue) => lazy.follow(value, epilogue, window, call),
            None => smallvec![value],
        };
        if targets[0].is_dense() {
            lazy.store(&roots, &targets)
        } else {
            lazy.store_apart(&roots, &targets)
        }
    }
}

impl LazyExpr {
    /// Computes `roots` into `outputs`, which are new memory of the lazy expression's shape.
    pub(super) fn store(&self, roots: &[NodeId], outputs: &[RawTensor]) -> Result<()> {
        match &self.product {
            Some(product) if product.run_with(self, roots, outputs)? => Ok(()),
            _ => self.store_apart(roots, outputs),
        }
    }

    /// Runs the product, if there is one, on its own, and then the rest as a map into any windows.
    fn store_apart(&self, roots: &[NodeId], outputs: &[RawTensor]) -> Result<()> {
        let Some(product) = &self.product else { return self.map(roots, outputs) };
        self.reading_product_from(product.realize()?, outputs[0].shape()).map(roots, outputs)
    }
}

/// The epilogue that changes nothing.
fn bare(dtype: DType) -> LazyExpr {
    let mut lazy = LazyExpr::default();
    lazy.node(NodeRule::Product, dtype);
    lazy
}

impl Product {
    /// Whether more than one lazy expression holds it.
    pub fn is_shared(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }

    /// What its plain result takes.
    pub fn bytes(&self) -> usize {
        byte_len(self.dtype, self.shape.iter().product())
    }

    /// The plain result, if that has been stored.
    pub fn result(&self) -> Option<Arc<Storage>> {
        match &*lock(&self.state) {
            State::Waiting(_) => None,
            State::Stored(storage) => Some(storage.clone()),
        }
    }

    /// Shows `look` the memory that the product has yet to read.
    pub fn for_each_read(&self, look: &mut dyn FnMut(&Arc<Storage>)) {
        if let State::Waiting(operands) = &*lock(&self.state) {
            operands.storages().for_each(look);
        }
    }

    /// Adds to `checks` those behind the product.
    pub fn add_checks(&self, checks: &mut CheckSet) -> Result<()> {
        match &*lock(&self.state) {
            State::Waiting(Operands { lhs, rhs, .. }) => {
                lhs.add_checks(checks).and(rhs.add_checks(checks))
            }
            State::Stored(storage) => storage.add_checks(&Layout::contiguous(&self.shape), checks),
        }
    }

    /// Runs the product on its own, unless it has run.
    pub fn realize(&self) -> Result<Arc<Storage>> {
        let mut state = lock(&self.state);
        let operands = match &*state {
            State::Stored(storage) => return Ok(storage.clone()),
            State::Waiting(operands) => operands,
        };
        let _scope = Site::resume(self.site);
        let output = RawTensor::allocate(&self.shape, self.dtype, &operands.lhs.device)?;
        operands.run(&bare(self.dtype), &[0], std::slice::from_ref(&output))?;
        let storage = output.storage()?;
        *state = State::Stored(storage.clone());
        Ok(storage)
    }

    /// Stores `roots` of `epilogue` in `outputs`, if one kernel can, and says whether it did.
    fn run_with(
        self: &Arc<Self>,
        epilogue: &LazyExpr,
        roots: &[NodeId],
        outputs: &[RawTensor],
    ) -> Result<bool> {
        let (mut state, device) = (lock(&self.state), &outputs[0].device);
        let State::Waiting(operands) = &*state else { return Ok(false) };
        let plain = epilogue.nodes.iter().position(|node| node.rule == NodeRule::Product);
        let plain = plain.filter(|_| self.is_shared()).map(|node| node as NodeId);
        // The product's own place among the operands goes to one of its two.
        if !epilogue.fits(1 + roots.len() + usize::from(plain.is_some()), device) {
            return Ok(false);
        }
        let _scope = Site::resume(self.site);
        let roots: SmallVec<[_; 4]> = roots.iter().copied().chain(plain).collect();
        let extra = plain.map(|_| RawTensor::allocate(&self.shape, self.dtype, device));
        let outputs = outputs.iter().map(|output| output.reshape(&self.shape)).chain(extra);
        let outputs = outputs.collect::<Result<SmallVec<[_; 2]>>>()?;
        let has_run = operands.run(epilogue, &roots, &outputs)?;
        if has_run && plain.is_some() {
            *state = State::Stored(outputs[outputs.len() - 1].storage()?);
        }
        Ok(has_run)
    }
}

impl Operands {
    fn storages(&self) -> impl Iterator<Item = &Arc<Storage>> {
        [&self.lhs, &self.rhs].into_iter().filter_map(|operand| match &operand.source {
            Source::Stored(storage) => Some(storage),
            Source::Pending(_) | Source::Failed(_) => None,
        })
    }

    /// Runs nothing, and says so, if a leaf of the epilogue cannot be seen in the product's shape.
    fn run(&self, epilogue: &LazyExpr, roots: &[NodeId], outputs: &[RawTensor]) -> Result<bool> {
        let (mut bindings, device) = (Bindings::default(), &outputs[0].device);
        let (lhs, rhs) = (bindings.operand(&self.lhs)?, bindings.operand(&self.rhs)?);
        let mut epilogue = epilogue.bind(roots, &mut bindings, device)?;
        for input in &mut epilogue.inputs {
            let Some(layout) = input.layout.reshape(outputs[0].shape()) else { return Ok(false) };
            input.layout = layout;
        }
        let output = bindings.operand(&outputs[0])?;
        let extra_outputs =
            outputs[1..].iter().map(|output| bindings.operand(output)).collect::<Result<_>>()?;
        let op = match self.pairing {
            Pairing::Matmul => {
                let mut op = Matmul { lhs, rhs, epilogue, output, extra_outputs };
                merge_batches(&mut op);
                Op::Matmul(op)
            }
            Pairing::Conv(geometries) => Op::Conv(Conv {
                input: lhs,
                weight: rhs,
                geometries,
                epilogue,
                output,
                extra_outputs,
            }),
            Pairing::Quantized(packing) => {
                let weight = PackedRows { words: rhs, packing };
                Op::QuantizedMatmul(QuantizedMatmul {
                    input: lhs,
                    weight,
                    epilogue,
                    output,
                    extra_outputs,
                })
            }
        };
        device.execute(&op, &bindings.0)?;
        Ok(true)
    }
}
