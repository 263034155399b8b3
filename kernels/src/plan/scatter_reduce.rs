//! Scatter with equal indices, in an order that does not vary.
//!
//! Sums of 32-bit integers use atomics, and a CPU walks short lines in order. Otherwise each line's indices are sorted,
//! and each run of equal ones is folded by one work-item.

use twinsor_core::dtype::widened;
use twinsor_core::op::{Fold, Operand, ScatterReduce};
use twinsor_core::{DType, Layout, Shape};

use super::copies::{Copies, line_starts};
use super::{MOST_STEPS, Plan, sort, viewed};
use crate::launch::Builder;
use crate::work::{self, Work};

/// Each level of `scatter_runs.cl` has blocks that are larger by this power of two.
const LEVEL_BITS: usize = 5;
/// The most entries that a lone work-item takes, and the most terms that it adds one after another.
const SERIAL_SPAN: usize = 4096;
/// The sizes of a work-group's private histogram.
const BINS: [usize; 2] = [1024, 4096];

impl Plan {
    /// Adds a scatter that folds, unless it has to sort indices that an i32 cannot hold.
    pub fn scatter_reduce(&mut self, op: &ScatterReduce) {
        let ([extent, entries, count], dtype) = (op.lengths(), op.target.dtype);
        let is_plain = op.weights.is_none() && count == entries && dtype == widened(dtype);
        let is_last = op.axis + 1 == op.index.layout.rank();
        match op.fold.filter(|_| is_plain && is_last) {
            Some(fold) if self.traits.is_cpu() && entries <= SERIAL_SPAN => {
                self.scatter_serial(op, fold)
            }
            Some(Fold::Sum)
                if matches!(dtype, DType::I32 | DType::U32) && entries >= MOST_STEPS =>
            {
                self.scatter_atomics(op);
            }
            _ if extent > i32::MAX as usize => {}
            _ => self.scatter_runs(op),
        }
    }

    fn scatter_serial(&mut self, op: &ScatterReduce, fold: Fold) {
        let [_, entries, _] = op.lengths();
        let (lines, each) = (op.index.layout.numel() / entries, SERIAL_SPAN / entries);
        self.launch("scatter_serial", 1, lines.div_ceil(each), |launch| {
            pass_lines(launch.define("DTYPE", op.target.dtype).define("FOLD", fold), op);
            launch.counts([each, lines]);
        });
    }

    fn scatter_atomics(&mut self, op: &ScatterReduce) {
        let ([extent, entries, _], group) = (op.lengths(), self.traits.group(0));
        let fits =
            |&bins: &usize| extent <= bins.min(entries) && 4 * bins <= self.traits.local_memory;
        let bins = BINS.into_iter().find(fits);
        // A private histogram pays if it takes several entries for each bin.
        let least = if self.traits.is_cpu() { SERIAL_SPAN } else { 8 * group };
        let span = bins.map_or(least, |bins| (8 * bins).clamp(least, 4 * SERIAL_SPAN));
        let (splits, lines) = (entries.div_ceil(span), op.index.layout.numel() / entries);
        self.launch("scatter_atomics", group, lines * splits * group, |launch| {
            pass_lines(launch.define("BINS", bins.unwrap_or(0)), op);
            launch.counts([span, splits]);
        });
    }

    fn scatter_runs(&mut self, op: &ScatterReduce) {
        let ([extent, entries, count], axis) = (op.lengths(), op.axis);
        let (shape, last) = (&op.index.layout.shape, op.index.layout.rank() - 1);
        let lines = op.distinct_lines().transpose(axis, last);
        let [keys, order] = self.sort_indices(&viewed(&op.index, lines.clone()), extent);
        let mut sorted = Layout::contiguous(&lines.shape).transpose(axis, last);
        let is_repeated = |other: usize| other == axis || sorted.shape[other] == 1;
        let repeated = Vec::from_iter((0..=last).filter(|&other| is_repeated(other)));
        repeated.iter().for_each(|&other| sorted.strides[other] = 0);

        // The blocks in a line at each level, until so few are left that one work-item can take them all.
        let mut levels = Vec::new();
        while op.fold.is_some() && entries >> (levels.len() * LEVEL_BITS) > MOST_STEPS {
            levels.push(entries >> ((levels.len() + 1) * LEVEL_BITS));
        }
        let with_length = |length: usize| {
            let mut shape = Shape::from_slice(shape);
            shape[axis] = length;
            shape
        };
        let partials = match levels.iter().sum() {
            0 => op.values.clone(),
            blocks => self.temporary(&with_length(blocks), widened(op.target.dtype)),
        };
        let weights = op.weights.as_ref().unwrap_or(&op.index);
        let is_shared = |&other: &usize| other != axis && weights.layout.strides[other] == 0;

        for (level, &length) in levels.iter().chain([&entries]).enumerate() {
            let copies =
                Copies::along(&with_length(length), repeated.iter().copied().filter(is_shared));
            let bits = if level < levels.len() { (level + 1) * LEVEL_BITS } else { 0 };
            self.launch("scatter_runs", self.traits.group(0), copies.items(), |launch| {
                launch
                    .define("DTYPE", op.target.dtype)
                    .define("FOLD", op.fold.unwrap_or(Fold::Sum));
                launch
                    .define("WEIGHTED", op.weights.is_some())
                    .define("REPLACES", op.fold.is_none());
                copies.pass(launch);
                launch.layout(&copies.coordinate(Some(axis))).layout(&sorted);
                let along = |launch: &mut Builder, operand: &Operand| {
                    launch.stride(operand.layout.strides[axis]).reaches(operand.layout.span().end);
                };
                for operand in [&op.target, &op.values, &partials] {
                    copies.operand(launch, &line_starts(operand, axis));
                    along(launch, operand);
                }
                along(launch.operand(&line_starts(weights, axis)), weights);
                launch.counts([extent, entries, count, level, bits, levels[..level].iter().sum()]);
                launch
                    .buffer(keys)
                    .buffer(order)
                    .buffer(op.fault.slot)
                    .counts([op.fault.layout.offset]);
            });
        }
    }
}

/// The buffers and the `lines_t` of a scatter along the last axis. See `lib/scatter_lines.cl`.
fn pass_lines(launch: &mut Builder, op: &ScatterReduce) {
    launch.define("INDEX", op.index.dtype).shape(&op.index.layout.shape);
    launch.operand(&op.target).operand(&op.index).operand(&op.values);
    launch.buffer(op.fault.slot).counts([op.lengths()[0], op.fault.layout.offset]);
}

impl Work for ScatterReduce {
    fn work(&self) -> u64 {
        let lines = self.distinct_lines();
        let lines = viewed(&self.index, lines.transpose(self.axis, lines.rank() - 1));
        sort::work(&lines).saturating_add(work::over(&self.index, 16 * work::MOVE))
    }
}
