//! The tolerance intervals of the optional ops that search, scatter, resample and pool, and of distances.

use std::cell::LazyCell;

use twinsor_core::dtype::widened;
use twinsor_core::expr::{Binary, NodeRule, Unary};
use twinsor_core::op::{
    Distances, Fold, MaxPool, Operand, ScatterReduce, SearchSorted, WeightedGather,
};
use twinsor_core::{DType, Result, Scalar};

use crate::bounds::{Guide, Model};
use crate::interval::{Interval, order, real};
use crate::rules::{Judged, SUM};
use crate::sums::Running;
use crate::tolerance::{Precision, Tolerance};
use crate::trial::Trial;

/// An element of an input. A device may read a denormal one as 0.
fn input(operand: &Operand, position: usize, trial: &Trial) -> Interval {
    Interval::only(trial.get(operand, position)).flushed(operand.dtype)
}

/// An index, if it is in `0..extent`.
fn index_at(index: &Operand, position: usize, extent: usize, trial: &Trial) -> Option<usize> {
    let Scalar::Integer(index) = trial.get(index, position) else { return None };
    usize::try_from(index).ok().filter(|&index| index < extent)
}

fn binary(function: Binary, operands: [Interval; 2], dtype: DType) -> Interval {
    Interval::of_node(NodeRule::Binary(function, [0; 2]), dtype, &operands, dtype)
}

/// `value` times a weight, or 0 if that is 0.
fn weighted(value: Interval, weights: &Operand, position: usize, trial: &Trial) -> Interval {
    let (weight, zero) = (input(weights, position, trial), Interval::only(0.0.into()));
    let product = binary(Binary::Mul, [value, weight], weights.dtype);
    match real(trial.get(weights, position)) {
        0.0 => zero,
        _ if weight.contains(0.0.into()) => product.or(zero),
        _ => product,
    }
}

/// A sum of `terms` in any order, as `dtype`.
fn sum(terms: impl Iterator<Item = Interval>, dtype: DType) -> Interval {
    let mut running = Running::new(Fold::Sum, widened(dtype));
    terms.for_each(|term| running.push(term));
    running.interval(dtype, true)
}

impl Judged for SearchSorted {
    fn last_rounding(&self, _: usize) -> Tolerance {
        Tolerance::Exact
    }

    fn model<'a>(&'a self, trial: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        let [length, count] = [&self.sorted, &self.values].map(|it| it.layout.shape[1]);
        let is_sorted = move |row: usize| {
            (row * length + 1..(row + 1) * length).all(|position| {
                let [a, b] = [position - 1, position].map(|it| trial.get(&self.sorted, it));
                real(b).is_nan() || !real(a).is_nan() && order(a, b).is_le()
            })
        };
        let rows =
            LazyCell::new(move || Vec::from_iter((0..self.sorted.layout.shape[0]).map(is_sorted)));
        let anywhere = Interval::only(0.into()).or(Interval::only(length.into()));
        Ok(Model::each(move |_, position| (!rows[position / count]).then_some(anywhere)))
    }
}

impl Judged for ScatterReduce {
    fn last_rounding(&self, answer: usize) -> Tolerance {
        if answer == 0 && self.fold == Some(Fold::Sum) { SUM } else { Tolerance::Exact }
    }

    fn model<'a>(&'a self, trial: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        let Some(fold) = self.fold else { return Ok(Model::Exact) };
        let ([extent, entries, count], dtype) = (self.lengths(), self.target.dtype);
        let inner: usize = self.target.layout.shape[self.axis + 1..].iter().product();
        // The position of an entry's place along the axis, in an operand whose lines have `length`.
        let moved = move |entry: usize, place: usize, length: usize| {
            (entry / inner / entries * length + place) * inner + entry % inner
        };
        // Each entry after the element that it names, in order.
        let named = LazyCell::new(move || {
            let element = |entry| {
                index_at(&self.index, entry, extent, trial)
                    .map(|it| (moved(entry, it, extent), entry))
            };
            let mut named = Vec::from_iter((0..self.index.layout.numel()).filter_map(element));
            named.sort_unstable();
            named
        });
        Ok(Model::each(move |answer, position| {
            let first = named.partition_point(|&(element, _)| element < position);
            let own = &named[first..named.partition_point(|&(element, _)| element <= position)];
            (answer == 0 && !own.is_empty()).then(|| {
                let mut running = Running::new(fold, dtype);
                running.push(input(&self.target, position, trial));
                for &(_, entry) in own {
                    let value =
                        input(&self.values, moved(entry, entry / inner % count, count), trial);
                    running.push(
                        self.weights.as_ref().map_or(value, |it| weighted(value, it, entry, trial)),
                    );
                }
                running.interval(dtype, true)
            })
        }))
    }
}

impl Judged for WeightedGather {
    fn last_rounding(&self, _: usize) -> Tolerance {
        SUM
    }

    fn model<'a>(&'a self, trial: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        let shape = &self.output.layout.shape;
        let inner: usize = shape[self.axis + 1..].iter().product();
        let (slab, extent, taps) = (shape[self.axis] * inner, self.extent(), self.taps());
        Ok(Model::each(move |_, position| {
            let term = |tap: usize| {
                let at = (position / slab * taps + tap) * slab + position % slab;
                let place = |index| (position / slab * extent + index) * inner + position % inner;
                let element = index_at(&self.index, at, extent, trial)
                    .map_or(Interval::only(0.0.into()), |it| input(&self.source, place(it), trial));
                weighted(element, &self.weights, at, trial)
            };
            Some(sum((0..taps).map(term), self.output.dtype))
        }))
    }
}

impl Judged for MaxPool {
    fn last_rounding(&self, _: usize) -> Tolerance {
        Tolerance::Exact
    }

    /// Only flushing leaves a choice: among the taps that it makes 0, if the maximum is one of them.
    fn model<'a>(&'a self, trial: &'a Trial, guide: Guide<'a>) -> Result<Model<'a>> {
        let dtype = self.input.dtype;
        if !dtype.is_float() {
            return Ok(Model::Exact);
        }
        let [size, count] =
            [&self.input, &self.output].map(|it| it.layout.numel() / it.layout.shape[0]);
        let is_tiny =
            move |value| real(value).abs() < Precision::of(widened(dtype)).smallest_normal;
        Ok(Model::each(move |answer, position| {
            let tap = |place: usize| {
                [trial.get(&self.input, position / count * size + place), place.into()]
            };
            let tiny = Vec::from_iter(
                self.places(position).into_iter().map(tap).filter(|it| is_tiny(it[0])),
            );
            let ties =
                is_tiny(guide.answers[0].get(position)) && tiny.iter().any(|it| real(it[0]) != 0.0);
            let choices = tiny.iter().map(|it| Interval::only(it[answer]).flushed(dtype));
            choices.reduce(Interval::or).filter(|_| ties)
        }))
    }
}

impl Judged for Distances {
    fn last_rounding(&self, _: usize) -> Tolerance {
        SUM
    }

    fn is_costly(&self) -> bool {
        true
    }

    fn model<'a>(&'a self, trial: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        let ([_, m, n, k], dtype) = (self.sizes(), self.output.dtype);
        Ok(Model::each(move |_, pair| {
            let term = |column: usize| {
                let a = input(&self.a, pair / n * k + column, trial);
                let b = input(&self.b, (pair / (m * n) * n + pair % n) * k + column, trial);
                let difference = binary(Binary::Sub, [a, b], dtype);
                let size =
                    Interval::of_node(NodeRule::Unary(Unary::Abs, 0), dtype, &[difference], dtype);
                if self.squared { binary(Binary::Mul, [size; 2], dtype) } else { size }
            };
            Some(sum((0..k).map(term), dtype))
        }))
    }
}
