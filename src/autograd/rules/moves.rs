//! Ops that move elements: views, joins, writes and indexing.

use twinsor_core::Layout;
use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;

use super::folds::of_others;
use super::{Edge, EdgeList, Edges, wide};
use crate::autograd::graph::Rule;
use crate::autograd::lookups::Lookup;
use crate::{DType, Result, Slice, Tensor};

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
        .and_then(|positions| Edge::new(x, Rule::View(positions.into())))]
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

/// `old` stands for the tensor before the write, and `value` is absent if it was a number.
pub fn assignment(old: &Tensor, slices: &[Slice], value: Option<&Tensor>) -> Edges<2> {
    let picked = slices.to_vec();
    // A view would hold the whole gradient, and so keep the last edge from clearing it in place.
    let of_value = move |dy: &Tensor| dy.slice(picked)?.raw().copy().map(Tensor::from_raw);
    [value.and_then(|x| Edge::to(x, of_value)), Edge::new(old, Rule::Overwritten(slices.to_vec()))]
}

pub fn gather(x: &Tensor, axis: usize, index: &Tensor, indices: Indices) -> Edges<1> {
    [Edge::new(x, Rule::Lookup(Box::new(Lookup { axis, index: index.clone(), indices })))]
}

pub fn scatter(
    [x, values]: [&Tensor; 2],
    (axis, index, indices): (usize, &Tensor, Indices),
    fold: Option<Fold>,
    y: &Tensor,
) -> EdgeList {
    let places = Places { axis, index: index.clone(), shape: values.shape().to_vec(), indices };
    let inputs = [Some(x), Some(values)];
    match fold {
        Some(Fold::Sum) => Edge::jointly(inputs, move |dy| Ok([dy.clone(), places.read(dy)?])),
        None => Edge::jointly(inputs, move |dy| {
            // Of the values with one index, only the last shows in the result.
            let read = places.read(dy)?;
            let turn = read.coordinates(axis)?.broadcast_to(read.shape())?;
            let none = Tensor::full(dy.shape(), -1, turn.dtype(), dy.device())?;
            let last = none.scattered(axis, &places.index, &turn, None, indices)?;
            Ok([last.lt(0).if_else(dy, 0), places.read(&last)?.eq(turn).if_else(read, 0)])
        }),
        Some(Fold::Prod) => {
            let (x, values) = (x.detach(), values.detach());
            Edge::jointly(inputs, move |dy| {
                let zeros = places.count([x.eq(0), values.eq(0)])?;
                let [own, given] =
                    [&x, &values].map(|factor| factor.eq(0).if_else(1, wide(factor)));
                let rest = own.scattered(axis, &places.index, &given, fold, indices)? * dy;
                let of_values = of_others(&values, &places.read(&rest)?, &places.read(&zeros)?);
                Ok([of_others(&x, &rest, &zeros), of_values])
            })
        }
        Some(Fold::Max | Fold::Min) => {
            let (x, values, y) = (x.detach(), values.detach(), y.clone());
            Edge::jointly(inputs, move |dy| {
                let [own, given] = [x.eq(&y), values.eq(places.read(&y)?)];
                let share = wide(dy) / places.count([own.clone(), given.clone()])?;
                Ok([&share * own, places.read(&share)? * given])
            })
        }
    }
}

/// Where a scatter's values went.
struct Places {
    axis: usize,
    index: Tensor,
    /// Of the values, to which the index broadcasts.
    shape: Vec<usize>,
    indices: Indices,
}

impl Places {
    /// For each value, the element of `whole` at its place.
    fn read(&self, whole: &Tensor) -> Result<Tensor> {
        whole.gathered(self.axis, &self.index.broadcast_to(&self.shape[..])?, self.indices)
    }

    /// At each place, how many are true of the target's own element and of the values that go there.
    fn count(&self, truths: [Tensor; 2]) -> Result<Tensor> {
        let [own, given] = truths.map(|truth| truth.to_dtype(DType::I32));
        own.scattered(self.axis, &self.index, &given, Some(Fold::Sum), self.indices)
    }
}
