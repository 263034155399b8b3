//! Reductions. They take a pending operand as their prologue, and a fold stays pending itself.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::RawTensor;
use super::bindings::Bindings;
use super::lazy_expr::{LazyExpr, Products};
use crate::dtype::{byte_len, widened};
use crate::expr::{Binary, NodeRule};
use crate::layout::merge_axes;
use crate::op::{Fold, Op, Reduce, Reduction, Rows};
use crate::{DType, Layout, Result, Scalar, Shape, bail, ensure};

/// How the terms of a pending reduction lie.
#[derive(Clone)]
pub(super) struct Terms {
    /// The kept axes and then the reduced ones, without those of size 1.
    pub shape: Shape,
    pub kept: usize,
    pub rows: Rows,
}

impl RawTensor {
    /// Combines the elements along `axes`, which stay with size 1. `dtype` is the result's, and
    /// has the elements' arithmetic type.
    pub fn fold(&self, fold: Fold, axes: &[usize], dtype: DType) -> Result<Self> {
        let (shape, length) = self.reduced_shape(axes)?;
        match (length, fold) {
            (0, Fold::Sum | Fold::Prod) => {
                return Self::full(Scalar::Bool(fold == Fold::Prod), &shape, dtype, &self.device);
            }
            (0, Fold::Max | Fold::Min) => return self.nothing_to_choose_from(axes),
            _ if self.is_empty() => return Self::allocate(&shape, dtype, &self.device),
            (1, _) => return self.cast(dtype)?.copy(),
            _ => {}
        }
        let count = shape.iter().product();
        self.device.admit(byte_len(dtype, count))?;

        // Any order of the terms will do, and that of memory merges best.
        let mut axes = Shape::from_slice(axes);
        axes.sort_by_key(|&axis| Reverse(self.layout.strides[axis].unsigned_abs()));
        let (mut lazy, terms_shape, kept) = self.terms_along(&axes)?;
        lazy.lineage.defer_launch();
        lazy.node(NodeRule::Fold(fold, lazy.root()), dtype);
        let rows = Rows { count, length, are_innermost: are_innermost(&lazy, kept) };
        let terms = Box::new(Terms { shape: terms_shape, kept, rows });
        lazy.into_pending(&shape, Some(terms), &self.device)
    }

    /// The mean along `axes`, which stay with size 1, in the arithmetic type of these floats.
    pub fn mean(&self, axes: &[usize]) -> Result<Self> {
        let count: usize = axes.iter().map(|&axis| self.shape()[axis]).product();
        self.fold(Fold::Sum, axes, widened(self.dtype))?.with(Binary::Div, count)
    }

    /// Reduces along `axes`, which stay with size 1. Positions count along them in that order.
    pub fn reduce(&self, reduction: Reduction, axes: &[usize], dtype: DType) -> Result<Self> {
        if let Reduction::Fold(fold) = reduction {
            return self.fold(fold, axes, dtype);
        }
        let (shape, length) = self.reduced_shape(axes)?;
        if length == 0 {
            return self.nothing_to_choose_from(axes);
        }
        countable(length)?;
        let result = Self::allocate(&shape, dtype, &self.device)?;
        if !result.is_empty() {
            let (lazy, shape, kept) = self.terms_along(axes)?;
            run_reduce(reduction, &lazy, &shape, kept, &result)?;
        }
        Ok(result)
    }

    /// If several passes along `axes` would each read all of memory: one of those axes, and a length
    /// that divides it into chunks which stay in registers or a cache instead.
    pub fn chunk_for_passes(&self, axes: &[usize]) -> Option<(usize, usize)> {
        // Below this, launches take longer than reading does.
        const LARGE: usize = 1 << 20;
        let (Layout { shape, strides, .. }, elements) = (&self.layout, self.layout.numel());
        let closest = |axes: &mut dyn Iterator<Item = usize>| {
            axes.filter(|&axis| shape[axis] > 1).min_by_key(|&axis| strides[axis].unsigned_abs())
        };
        let axis = closest(&mut axes.iter().copied()).filter(|_| elements >= LARGE)?;
        let are_innermost = closest(&mut (0..shape.len())) == Some(axis);
        let fits = |length: usize| {
            let rows = Rows { count: elements / length, length, are_innermost };
            self.device.backend().takes_whole_rows(rows)
        };
        if fits(axes.iter().map(|&axis| shape[axis]).product()) {
            return None;
        }
        let longest = shape[axis].min(if are_innermost { 8192 } else { 64 });
        let length = (32..=longest).rev().find(|&length| shape[axis].is_multiple_of(length))?;
        fits(length).then_some((axis, length))
    }

    /// The shape with size 1 along `axes`, and the number of elements along those.
    fn reduced_shape(&self, axes: &[usize]) -> Result<(Shape, usize)> {
        self.status()?;
        let mut shape = self.layout.shape.clone();
        let length = axes.iter().map(|&axis| std::mem::replace(&mut shape[axis], 1)).product();
        Ok((shape, length))
    }

    fn nothing_to_choose_from(&self, axes: &[usize]) -> Result<Self> {
        bail!(Shape, "there is nothing to choose from along {axes:?} of {:?}", self.shape())
    }

    /// The elements with `axes` last and no axis of size 1: their lazy expression, their shape, and
    /// how many axes stand in front.
    fn terms_along(&self, axes: &[usize]) -> Result<(LazyExpr, Shape, usize)> {
        let is_long = |axis: &usize| self.shape()[*axis] > 1;
        let others = (0..self.layout.rank()).filter(|axis| !axes.contains(axis));
        let mut order: Shape = others.filter(is_long).collect();
        let kept = order.len();
        order.extend(axes.iter().copied().filter(is_long));
        let (mut lazy, layout) = (LazyExpr::default(), self.layout.permute(&order));
        let shape = layout.shape.clone();
        lazy.include_view(self, layout, Products::Run)?;
        Ok((lazy, shape, kept))
    }
}

/// Whether the largest leaf of `terms` has its closest neighbours along a reduced axis.
fn are_innermost(terms: &LazyExpr, kept: usize) -> bool {
    let stored = terms.leaves.iter().filter(|leaf| leaf.storage().is_some());
    let largest = stored.map(|leaf| &leaf.layout).max_by_key(|layout| layout.span().len());
    let strides = largest.iter().flat_map(|layout| layout.strides.iter().enumerate());
    let closest =
        strides.filter(|(_, stride)| **stride != 0).min_by_key(|(_, it)| it.unsigned_abs());
    closest.is_none_or(|(axis, _)| axis >= kept)
}

/// Fills `result` by reducing the last node of `terms` over the axes of `shape` after the `kept` ones.
pub(super) fn run_reduce(
    reduction: Reduction,
    terms: &LazyExpr,
    shape: &[usize],
    kept: usize,
    result: &RawTensor,
) -> Result<()> {
    let mut bindings = Bindings::default();
    let mut values = terms.bind(&[terms.root()], &mut bindings, &result.device)?;
    let (shape, kept) = merge_rows(values.inputs.iter_mut().map(|it| &mut it.layout), shape, kept);
    let output = bindings.operand(&result.view(Layout::contiguous(&shape[..kept])))?;
    result.device.execute(&Op::Reduce(Reduce { reduction, values, shape, output }), &bindings.0)
}

/// Merges the `kept` axes of `layouts`, which have `shape`, and apart from them the others. Gives their
/// new shape, and how many of its axes are kept.
pub(super) fn merge_rows<'a>(
    layouts: impl Iterator<Item = &'a mut Layout>,
    shape: &[usize],
    kept: usize,
) -> (Shape, usize) {
    let mut whole = Layout::contiguous(shape);
    let mut layouts: SmallVec<[&mut Layout; 14]> = layouts.map(|layout| &mut *layout).collect();
    layouts.push(&mut whole);
    merge_axes(&mut layouts, kept..shape.len());
    let kept = merge_axes(&mut layouts, 0..kept);
    drop(layouts);
    (whole.shape, kept)
}

/// Refuses a length whose positions an i32 cannot hold.
pub fn countable(length: usize) -> Result<()> {
    ensure!(length <= i32::MAX as usize, Shape, "i32 indices cannot count {length} elements");
    Ok(())
}
