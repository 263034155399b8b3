//! The gradient of a view: each of its elements is added where it came from.
//!
//! One rule serves every view, because it looks only at the positions that the view shows. A window
//! is added in place, so cutting a tensor into `n` pieces costs its size once, not `n` times.

use std::cmp::Reverse;

use twinsor_core::expr::Binary;
use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;
use twinsor_core::{Layout, Shape};

use super::backward::{added, added_in_place};
use super::graph::Node;
use crate::stable_sort::StableSort;
use crate::{Keep, Result, Tensor};

/// Windows that overlap are added tap by tap up to this many taps, and else by a scatter.
const MAX_TAPS: usize = 64;

/// `sum`, a gradient of `input` or none yet, with `gradient` added at its row-major `positions`.
pub fn added_at(
    sum: Option<Tensor>,
    input: &Node,
    positions: &Layout,
    gradient: &Tensor,
) -> Result<Tensor> {
    let (positions, gradient) = without_repeats(positions, gradient)?;
    let count: usize = input.shape.iter().product();
    if count > 0 && positions.numel() == count && !positions.may_overlap() {
        return added(sum, in_order(&positions, &gradient)?.reshaped(&input.shape)?);
    }

    let zeros = || Tensor::zeros(&input.shape[..], input.gradient_dtype(), &input.device);
    let mut sum = sum.map_or_else(zeros, |sum| sum.contiguous())?;
    if positions.numel() == 0 {
        return Ok(sum);
    }
    let tap_axes = overlapping_axes(&positions);
    let taps: usize = tap_axes.iter().map(|&axis| positions.shape[axis]).product();
    if taps > MAX_TAPS {
        let all = Tensor::positions(&[count], &input.device)?;
        let index = all.viewed(&|_| Ok(positions.clone()))?.flatten(0, -1)?;
        let (flat, values) = (sum.reshaped(&[count])?, gradient.flatten(0, -1)?);
        let flat = flat.scattered(0, &index, &values, Some(Fold::Sum), Indices::Trusted)?;
        return flat.reshaped(&input.shape);
    }
    for tap in 0..taps {
        let of_tap = |layout: &Layout| {
            let narrow = |(layout, rest): (Layout, usize), &axis: &usize| {
                let size = layout.shape[axis];
                (layout.narrow(axis, rest % size, 1), rest / size)
            };
            tap_axes.iter().fold((layout.clone(), tap), narrow).0
        };
        let (window, terms) = (of_tap(&positions), gradient.viewed(&|all| Ok(of_tap(all)))?);
        let picked = window.clone();
        let add = |mut sum: Tensor, terms: &Tensor| {
            sum.raw_mut()
                .update(&|sum| placed(&window, sum), &|old| old.with(Binary::Add, terms.raw()))?;
            Ok(sum)
        };
        let pick =
            move |whole: &Tensor| whole.contiguous()?.viewed(&|whole| placed(&picked, whole));
        sum = added_in_place(sum, &terms, add, pick)?;
    }
    Ok(sum)
}

/// The `window` of row-major positions in a tensor with the contiguous layout `whole`.
fn placed(window: &Layout, whole: &Layout) -> Result<Layout> {
    Ok(Layout { offset: window.offset + whole.offset, ..window.clone() })
}

/// Sums the gradient along the axes that show one element again and again.
fn without_repeats(positions: &Layout, gradient: &Tensor) -> Result<(Layout, Tensor)> {
    let repeats = |&axis: &usize| positions.shape[axis] > 1 && positions.strides[axis] == 0;
    let axes: Vec<_> = (0..positions.rank()).filter(repeats).collect();
    if axes.is_empty() {
        return Ok((positions.clone(), gradient.clone()));
    }
    let once = axes.iter().fold(positions.clone(), |layout, &axis| layout.narrow(axis, 0, 1));
    Ok((once, gradient.sum(Keep(axes))?))
}

/// The gradient of a view that shows each element once, with its elements in the input's order.
fn in_order(positions: &Layout, gradient: &Tensor) -> Result<Tensor> {
    let mut axes: Shape = (0..positions.rank()).collect();
    axes.stable_sort_by_key(|&axis| Reverse(positions.strides[axis].unsigned_abs()));
    gradient.viewed(&|layout| {
        let reversed = axes.iter().filter(|&&axis| positions.strides[axis] < 0);
        Ok(reversed.fold(layout.clone(), |layout, &axis| layout.flip(axis)).permute(&axes))
    })
}

/// Short axes at one index of which no two positions are the same.
fn overlapping_axes(positions: &Layout) -> Shape {
    let mut longest_first: Shape = (0..positions.rank()).collect();
    longest_first.stable_sort_by_key(|&axis| Reverse(positions.shape[axis]));
    let (mut free, mut fixed) = (Shape::new(), Shape::new());
    for &axis in &longest_first {
        free.push(axis);
        if positions.permute(&free).may_overlap() {
            fixed.push(free.remove(free.len() - 1));
        }
    }
    fixed
}
