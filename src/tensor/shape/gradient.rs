//! The gradients of views, joins and writes.

use twinsor_core::Layout;

use crate::autograd::{Edge, EdgeList, EdgeRule, Edges};
use crate::{Result, Slice, Tensor};

/// Also for a cast, a broadcast and a move to another device.
pub fn identity(x: &Tensor) -> Edges<1> {
    [Edge::to(x, |dy| Ok(dy.clone()))]
}

pub fn reshape(x: &Tensor) -> Edges<1> {
    let shape = x.shape().to_vec();
    [Edge::to(x, move |dy| dy.reshaped(&shape))]
}

/// `view` has already taken the layout of `x`, and so takes any of that shape.
pub fn view(x: &Tensor, view: &dyn Fn(&Layout) -> Result<Layout>) -> Edges<1> {
    [view(&Layout::contiguous(x.shape()))
        .ok()
        .and_then(|positions| Edge::new(x, EdgeRule::View(positions.into())))]
}

pub fn joined(parts: &[&Tensor], axis: usize) -> EdgeList {
    let mut end = 0;
    let edge = |part: &&Tensor| {
        let (start, length) = (end, part.shape()[axis]);
        end += length;
        Edge::to(part, move |dy| dy.narrow(axis, start, length))
    };
    parts.iter().map(edge).collect()
}

/// There is a shift for each axis.
pub fn roll(x: &Tensor, shifts: &[usize]) -> Edges<1> {
    let back = Vec::from_iter(shifts.iter().map(|&shift| -(shift as isize)));
    [Edge::to(x, move |dy| dy.roll(&back[..], Vec::from_iter(0..back.len())))]
}

/// `old` stands for the tensor before the write, and `value` is absent if it was a number.
pub fn assignment(old: &Tensor, slices: &[Slice], value: Option<&Tensor>) -> Edges<2> {
    let picked = slices.to_vec();
    // A view would hold the whole gradient, and so keep the last edge from clearing it in place.
    let of_value = move |dy: &Tensor| {
        let window = dy.slice(&picked)?;
        Ok(Tensor::from_raw(window.raw().copy()?).recorded([&window], |_| identity(&window)))
    };
    [
        value.and_then(|x| Edge::to(x, of_value)),
        Edge::new(old, EdgeRule::Overwritten(slices.to_vec())),
    ]
}
