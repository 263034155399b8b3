//! Reductions, in as many passes as their length takes.

use twinsor_core::dtype::widened;
use twinsor_core::expr::NodeRule;
use twinsor_core::op::{Fold, Fused, Input, Reduce, Reduction, Slot};
use twinsor_core::{DType, Layout};

use super::{MOST_STEPS, Plan, in_vectors, moves_as_vectors, single_node};
use crate::kernel::{Define, Form, Load};
use crate::launch::Builder;
use crate::work::{self, Work};

/// A reduction of so many terms is worth a kernel that knows how its operands lie.
pub(super) const LARGE: usize = 1 << 17;

/// The vectors of outputs that a work-item of `reduce_across.cl` takes.
const STRIP: usize = 32;

/// What a reduction keeps in each lane. See `lib/partials.cl`.
#[derive(Clone, Copy)]
struct Partials {
    fold: Fold,
    dtype: DType,
    locates: bool,
}

impl Partials {
    fn of(op: &Reduce) -> Self {
        let (fold, locates) = match op.reduction {
            Reduction::Fold(fold) => (fold, false),
            Reduction::ArgMax => (Fold::Max, true),
            Reduction::ArgMin => (Fold::Min, true),
        };
        Self { fold, dtype: widened(op.values.expr.dtype(op.values.expr.roots[0])), locates }
    }
}

impl Plan {
    /// Adds a reduction.
    pub fn reduce(&mut self, op: &Reduce) {
        match dense_axis(op).filter(|_| self.traits.is_cpu()) {
            Some(axis) => self.reduce_dense(op, axis),
            None => self.reduce_pass(op, None),
        }
    }

    /// `earlier` holds the positions of the values, if those come from an earlier pass.
    fn reduce_pass(&mut self, op: &Reduce, earlier: Option<Slot>) {
        let (rank, kept) = (op.shape.len(), op.output.layout.rank());
        let across = vectors_lie_across(&op.values, &op.shape, kept, self.traits.lanes());
        let axis = if across { kept - 1 } else { rank - 1 };
        let lanes =
            if across { self.traits.lanes_across(op.shape[axis]) } else { self.traits.lanes() };
        let group = self.traits.group(lanes * (Partials::of(op).dtype.bits() / 8 + 4));
        let grid = in_vectors(&op.shape, axis, lanes);
        let (jobs, steps) = (grid[..kept].iter().product(), grid[kept..].iter().product());
        let (team, span) = self.share(jobs, steps, across, group, 2);
        let (splits, outputs) = (usize::div_ceil(steps, span), op.output.layout.numel());

        let dense = rank - kept == 1
            && jobs * steps * lanes >= LARGE
            && op.values.inputs.iter().all(|input| moves_as_vectors(&input.layout, axis, lanes))
            && op.shape[axis].is_multiple_of(lanes);

        let load = if dense { Load::Dense } else { Load::Any };
        let exchange = self.exchange(team, group);
        let launch = Builder::new("reduce", group, &self.traits);
        self.reduce_splits(op, splits, launch, team.items(jobs * splits), |launch| {
            launch.define("LANES", lanes).define("RESUMES", earlier.is_some());
            launch.define("DENSE", dense).define("ACROSS", dense && across).exchange(exchange);
            launch.shape(&grid).int(rank - kept).int(across);
            launch.counts([op.shape[axis], steps, span, splits, jobs, outputs]).team(team);
            launch.buffer(earlier.unwrap_or(op.output.slot));
            launch.fused(Form::Terms, &op.values, &[]).loading(|_| load);
        });
    }

    /// The first pass on a CPU, with vectors along the [`dense_axis`].
    fn reduce_dense(&mut self, op: &Reduce, axis: usize) {
        let (kept, length) = (op.output.layout.rank(), op.shape[axis]);
        let across = axis < kept;
        let widest = if across { self.traits.map_lanes(32) } else { self.traits.lanes() };
        let lanes = widest.min(1 << length.ilog2());
        let grid = in_vectors(&op.shape, axis, if across { STRIP * lanes } else { lanes });
        let (jobs, steps) = (grid[..kept].iter().product(), grid[kept..].iter().product());
        let span = usize::div_ceil(jobs * steps, self.traits.busy_items()).clamp(32, MOST_STEPS);
        let (splits, outputs) = (usize::div_ceil(steps, span), op.output.layout.numel());
        let jobs_per_item = if across { 1 } else { MOST_STEPS / span.min(steps) };

        let load = |number: usize| match op.values.inputs[number].layout.strides[axis] {
            0 => Load::Repeated,
            _ => Load::Dense,
        };
        let name = if across { "reduce_across" } else { "reduce_along" };
        let launch = Builder::new(name, 1, &self.traits);
        self.reduce_splits(
            op,
            splits,
            launch,
            usize::div_ceil(jobs * splits, jobs_per_item),
            |launch| {
                launch.define("LANES", lanes).define("STRIP", STRIP);
                launch.shape(&grid).int(op.shape.len() - kept);
                launch.counts([length, steps, span, splits, jobs, outputs, jobs_per_item]);
                launch.fused(Form::Terms, &op.values, &[]).loading(load);
            },
        );
    }

    /// Adds a `launch` over so many `items`, and the passes that reduce its `splits`. It is given what
    /// `lib/partials.cl` needs and the buffers of its results, and `build` adds the rest.
    fn reduce_splits(
        &mut self,
        op: &Reduce,
        splits: usize,
        mut launch: Builder,
        items: usize,
        build: impl FnOnce(&mut Builder),
    ) {
        let (Partials { fold, dtype, locates }, outputs) =
            (Partials::of(op), op.output.layout.numel());
        // What a launch does not use still has to be some buffer.
        let unused = op.output.slot;
        let values = (splits > 1).then(|| self.temporary(&[splits, outputs], dtype));
        let positions =
            (splits > 1 && locates).then(|| self.temporary(&[splits, outputs], DType::I32).slot);
        launch.define("FOLD", fold).define("DTYPE", dtype).define("OUTPUT", op.output.dtype);
        launch.define("LOCATES", locates).reaches(op.shape.iter().product());
        launch.buffer(op.output.slot).buffer(values.as_ref().map_or(unused, |values| values.slot));
        build(launch.buffer(positions.unwrap_or(unused)));
        self.launches.push(launch.finish(items));

        if let Some(values) = values {
            let layout = values.layout.transpose(0, 1);
            let shape = layout.shape.clone();
            let values = single_node(
                NodeRule::Input(0),
                dtype,
                vec![Input { slot: Some(values.slot), dtype, layout }],
            );
            let output = super::viewed(&op.output, Layout::contiguous(&[outputs]));
            self.reduce_pass(&Reduce { reduction: op.reduction, values, shape, output }, positions);
        }
    }
}

/// For a large reduction, the innermost reduced or kept axis along which each input in memory is dense or repeated. The
/// kept one counts only if one axis is reduced.
fn dense_axis(op: &Reduce) -> Option<usize> {
    let (last, kept) = (op.shape.len() - 1, op.output.layout.rank());
    let is_dense = |&axis: &usize| {
        let mut read = op.values.inputs.iter().filter(|input| input.slot.is_some());
        op.shape[axis] >= 4 && read.all(|input| matches!(input.layout.strides[axis], 0 | 1))
    };
    let candidates = [Some(last), (kept == last).then_some(kept - 1)].into_iter().flatten();
    candidates.filter(|_| op.shape.iter().product::<usize>() >= LARGE).find(is_dense)
}

/// Whether vectors should lie along the innermost of the `kept` axes of `shape`, instead of the
/// innermost reduced one.
pub(crate) fn vectors_lie_across(
    values: &Fused,
    shape: &[usize],
    kept: usize,
    lanes: usize,
) -> bool {
    // The share of a vector's lanes that hold elements, less for each input that is strided along it.
    let merit = |axis: usize| {
        let read = values.inputs.iter().filter(|input| input.slot.is_some());
        let strided = read.filter(|input| input.layout.strides[axis].abs() > 1).count();
        let filled = shape[axis] as f32 / shape[axis].next_multiple_of(lanes) as f32;
        filled / (1 + 2 * strided) as f32
    };
    merit(kept - 1) > merit(shape.len() - 1)
}

impl From<Fold> for Define {
    fn from(fold: Fold) -> Self {
        Self::Word(match fold {
            Fold::Sum => "FOLD_SUM",
            Fold::Prod => "FOLD_PROD",
            Fold::Max => "FOLD_MAX",
            Fold::Min => "FOLD_MIN",
        })
    }
}

impl Work for Reduce {
    fn work(&self) -> u64 {
        work::total(self.shape.iter().product(), work::element(&self.values, &self.output))
    }
}
