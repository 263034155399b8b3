//! Scatter with equal indices: each distinct line of them is sorted, and each run of equal ones is folded in order.
//!
//! Invariant: only the last launch writes the target, so a failure leaves it as it was.

use twinsor_core::dtype::widened;
use twinsor_core::op::ScatterReduce;
use twinsor_core::{DType, Layout, Result, Shape};

use super::lookups::scatter_atomics;
use super::sort::Keys;
use super::{GROUP, is_large};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::view::{View, insert_axis, move_axis};
use crate::{Plan, Target};

const SCATTER_RUNS: Kernel = kernel!("scatter_runs": "scatter_runs");

/// The chunks of one level that make a chunk of the next, as in `scatter_runs.wgsl`.
const FAN: usize = 16;
/// The most chunks of the highest level that a line may have.
const MOST_CHUNKS: usize = 128;

/// Plans a [`ScatterReduce`], if one launch can bind and update the whole target.
pub fn scatter_reduce(op: &ScatterReduce, target: &Target) -> Result<Option<Plan>> {
    if let Some(plan) = scatter_atomics(op, target)? {
        return Ok(Some(plan));
    }
    let (mut views, down) = arranged(op);
    let shape = views[0].layout.shape.clone();
    let (rows, elements) = (shape.len() - 2, shape.iter().product::<usize>());
    let [extent, entries, count] = op.lengths();
    let binds = |view: &View| view.span().len() <= view.capacity(target);
    // The sorted lines take a word for each entry, and the folds of chunks at most two for each.
    let scratch_words = op.distinct_lines().numel().max(2 * elements.div_ceil(FAN - 1));
    let has_room = scratch_words <= target.binding_bytes / 4;
    let is_short = elements <= (target.launch_work / 8).min(1 << 30) && extent <= i32::MAX as usize;
    if !(has_room && is_short && views.iter().all(binds)) {
        return Ok(None);
    }

    let launches = |planner: &mut Planner<'_>| {
        // The sorted lines take the place of the indices.
        let [keys, positions] = planner.sort_lines(views[0].clone(), op)?;
        views[0] = keys;
        views.push(positions);

        let mut chunks = vec![entries];
        while let Some(&last) = chunks.last().filter(|&&it| op.fold.is_some() && it > MOST_CHUNKS) {
            chunks.push(last / FAN);
        }
        let (dtype, levels) = (op.target.dtype, chunks.len() - 1);
        let with_rows = |count| {
            let mut shape = shape.clone();
            shape[rows] = count;
            shape
        };
        let partials = match levels {
            0 => views[0].absent("partials", dtype),
            _ => planner.scratch("partials", widened(dtype), &with_rows(chunks[1..].iter().sum())),
        };
        for level in 0..=levels {
            let (updates, mut views) = (level == levels, views.clone());
            let shape = with_rows(if updates { entries } else { chunks[level + 1] });
            if updates {
                views.push(partials.reading("partials"));
            } else {
                views.retain(|view| view.name != "base");
                views.push(partials.clone());
            }
            let vectors = shape[..=rows].iter().product::<usize>() * shape[rows + 1].div_ceil(4);
            planner.launch(Draft {
                fold: op.fold,
                knows_alignment: is_large(&shape),
                constants: &[
                    ("UPDATES", updates.into()),
                    ("FOLDS", op.fold.is_some().into()),
                    ("WEIGHTED", op.weights.is_some().into()),
                ],
                arguments: &[
                    ("entries", entries),
                    ("values", count),
                    ("extent", extent),
                    ("levels", level),
                    ("down", down.into()),
                ],
                groups: vectors.div_ceil(GROUP),
                ..Draft::new(SCATTER_RUNS, dtype, &shape, &views)
            })?;
        }
        Ok(())
    };
    Planner::run(target, launches).map(Some)
}

/// The indices, the target, the values and the weights, with the indexed axis as their rows. Their columns are the last
/// axis along which the lines of indices repeat, or a new one. Also whether the target's rows lie closer than its columns.
fn arranged(op: &ScatterReduce) -> (Vec<View>, bool) {
    let indices = View::read("indices", &op.index);
    let weights = op.weights.as_ref().map(|weights| View::read("weights", weights));
    let weights = weights.unwrap_or_else(|| indices.absent("weights", op.target.dtype));
    let mut views =
        vec![indices, View::written("base", &op.target), View::read("values", &op.values), weights];

    let rank = op.index.layout.rank();
    move_axis(&mut views, op.axis, rank - 1);
    let repeats =
        |&axis: &usize| views[0].layout.strides[axis] == 0 && views[0].layout.shape[axis] > 1;
    let down = match (0..rank - 1).rev().find(repeats) {
        Some(axis) => {
            let strides = &views[1].layout.strides;
            let down = strides[rank - 1].unsigned_abs() < strides[axis].unsigned_abs();
            move_axis(&mut views, axis, rank - 1);
            down
        }
        None => {
            insert_axis(&mut views, rank, 1);
            true
        }
    };
    if views[0].layout.rank() < 3 {
        insert_axis(&mut views, 0, 1);
    }
    (views, down)
}

impl Planner<'_> {
    /// Sorts each distinct line of the [`arranged`] `indices`. The keys and the positions have their shape, and dense rows.
    fn sort_lines(&mut self, indices: View, op: &ScatterReduce) -> Result<[View; 2]> {
        let (all, rows) = (indices.layout.clone(), indices.layout.rank() - 2);
        let repeated =
            Shape::from_iter((0..all.rank()).filter(|&it| it != rows && all.strides[it] == 0));
        let once = repeated.iter().fold(all.clone(), |once, &axis| once.narrow(axis, 0, 1));
        let lines = View { layout: once.transpose(rows, rows + 1), ..indices };
        let shape = &lines.layout.shape.clone();

        let fault = View::written("fault", &op.fault)
            .with_layout(|word| Layout { offset: word.offset, ..Layout::repeated(shape) });
        let sorted = ["keys", "positions"].map(|name| self.scratch(name, DType::I32, shape));
        self.order(Keys::of_indices(lines, op.lengths()[0], fault), sorted.clone())?;
        Ok(sorted.map(|view| {
            let mut layout = view.layout.transpose(rows, rows + 1);
            for &axis in &repeated {
                (layout.shape[axis], layout.strides[axis]) = (all.shape[axis], 0);
            }
            View { layout, ..view.reading(view.name).by_elements() }
        }))
    }
}
