//! The gradients of gather and scatter.

use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;

use crate::autograd::{Edge, EdgeList, EdgeRule, Edges, Lookup, first_order, wide};
use crate::tensor::reduction::gradient::of_others;
use crate::{DType, Result, Tensor};

pub fn gather(x: &Tensor, axis: usize, index: &Tensor, indices: Indices) -> Edges<1> {
    [Edge::new(x, EdgeRule::Lookup(Box::new(Lookup { axis, index: index.clone(), indices })))]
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
                let why = "a scatter that multiplies has no second derivative";
                Ok([of_others(&x, &rest, &zeros), of_values].map(|it| first_order(&it, why)))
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
