//! Reductions, which take a pending operand as their prologue.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::RawTensor;
use super::bindings::Bindings;
use super::lazy_expr::{LazyExpr, Products};
use crate::dtype::widened;
use crate::expr::Binary;
use crate::layout::merge_axes;
use crate::op::{Fold, Op, Reduce, Reduction};
use crate::{DType, Layout, Result, Scalar, Shape, bail, ensure};

impl RawTensor {
    /// Combines the elements along `axes`, which stay with size 1. `dtype` is the result's, and
    /// has the elements' arithmetic type.
    pub fn fold(&self, fold: Fold, axes: &[usize], dtype: DType) -> Result<Self> {
        // Any order of the terms will do, and that of memory merges best.
        let mut axes = Shape::from_slice(axes);
        axes.sort_by_key(|&axis| Reverse(self.layout.strides[axis].unsigned_abs()));
        self.reduce(Reduction::Fold(fold), &axes, dtype)
    }

    /// The mean along `axes`, which stay with size 1, in the arithmetic type of these floats.
    pub fn mean(&self, axes: &[usize]) -> Result<Self> {
        let count: usize = axes.iter().map(|&axis| self.shape()[axis]).product();
        self.fold(Fold::Sum, axes, widened(self.dtype))?.with(Binary::Div, count)
    }

    /// Reduces along `axes`, which stay with size 1. Positions count along them in that order.
    pub fn reduce(&self, reduction: Reduction, axes: &[usize], dtype: DType) -> Result<Self> {
        self.status()?;
        let mut shape = self.layout.shape.clone();
        let count: usize =
            axes.iter().map(|&axis| std::mem::replace(&mut shape[axis], 1)).product();
        match reduction {
            Reduction::Fold(fold @ (Fold::Sum | Fold::Prod)) if count == 0 => {
                return Self::full(Scalar::Bool(fold == Fold::Prod), &shape, dtype, &self.device);
            }
            _ if count == 0 => {
                bail!(Shape, "there is nothing to choose from along {axes:?} of {:?}", self.shape())
            }
            Reduction::Fold(_) => {}
            Reduction::ArgMax | Reduction::ArgMin => countable(count)?,
        }
        let result = Self::allocate(&shape, dtype, &self.device)?;
        if result.is_empty() {
            return Ok(result);
        }

        let rank = self.layout.rank();
        let kept = rank - axes.len();
        let mut order: Shape = (0..rank).filter(|axis| !axes.contains(axis)).collect();
        order.extend_from_slice(axes);
        let source = self.view(self.layout.permute(&order));
        let (mut lazy, mut bindings) = (LazyExpr::default(), Bindings::default());
        let root = lazy.include(&source, Products::Run)?;
        let mut values = lazy.bind(&[root], &mut bindings);

        let mut whole = Layout::contiguous(source.shape());
        let mut layouts: SmallVec<[_; 12]> =
            values.inputs.iter_mut().map(|input| &mut input.layout).chain([&mut whole]).collect();
        merge_axes(&mut layouts, kept..rank);
        let kept = merge_axes(&mut layouts, 0..kept);
        drop(layouts);

        let output = bindings.operand(&result.view(Layout::contiguous(&whole.shape[..kept])))?;
        let op = Reduce { reduction, values, shape: whole.shape, output };
        self.device.execute(&Op::Reduce(op), &bindings.0)?;
        Ok(result)
    }
}

/// Refuses a length whose positions an i32 cannot hold.
pub fn countable(length: usize) -> Result<()> {
    ensure!(length <= i32::MAX as usize, Shape, "i32 indices cannot count {length} elements");
    Ok(())
}
