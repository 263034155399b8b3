//! Reductions, in as many passes as their length takes.

use twinsor_core::dtype::widened;
use twinsor_core::expr::NodeRule;
use twinsor_core::op::{Fold, Fused, Input, Reduce, Reduction, Slot};
use twinsor_core::{DType, Layout};

use super::{Plan, in_vectors, moves_as_vectors, single_node};
use crate::kernel::{Define, Form, Load};
use crate::work::{self, Work};

/// A reduction of so many terms is worth a kernel that knows how its operands lie.
pub(super) const LARGE: usize = 1 << 17;

impl Plan {
    /// Adds a reduction.
    pub fn reduce(&mut self, op: &Reduce) {
        self.reduce_pass(op, None);
    }

    /// `earlier` holds the positions of the values, if those come from an earlier pass.
    fn reduce_pass(&mut self, op: &Reduce, earlier: Option<Slot>) {
        let (fold, locates) = match op.reduction {
            Reduction::Fold(fold) => (fold, false),
            Reduction::ArgMax => (Fold::Max, true),
            Reduction::ArgMin => (Fold::Min, true),
        };
        let dtype = widened(op.values.expr.dtype(op.values.expr.roots[0]));
        let (rank, kept) = (op.shape.len(), op.output.layout.rank());
        let across = vectors_lie_across(&op.values, &op.shape, kept, self.traits.lanes());
        let axis = if across { kept - 1 } else { rank - 1 };
        let lanes =
            if across { self.traits.lanes_across(op.shape[axis]) } else { self.traits.lanes() };
        let group = self.traits.group(lanes * (dtype.bits() / 8 + 4));
        let grid = in_vectors(&op.shape, axis, lanes);
        let (jobs, steps) = (grid[..kept].iter().product(), grid[kept..].iter().product());
        let (team, span) = self.share(jobs, steps, across, group, 2);
        let (splits, outputs) = (usize::div_ceil(steps, span), op.output.layout.numel());

        let dense = rank - kept == 1
            && jobs * steps * lanes >= LARGE
            && op.values.inputs.iter().all(|input| moves_as_vectors(&input.layout, axis, lanes))
            && op.shape[axis].is_multiple_of(lanes);

        let load = if dense { Load::Dense } else { Load::Any };

        // What a launch does not use still has to be some buffer.
        let unused = op.output.slot;
        let values = (splits > 1).then(|| self.temporary(&[splits, outputs], dtype));
        let positions =
            (splits > 1 && locates).then(|| self.temporary(&[splits, outputs], DType::I32).slot);
        let exchange = self.exchange(team, group);
        self.launch("reduce", group, team.items(jobs * splits), |launch| {
            launch.define("LANES", lanes).define("FOLD", fold).define("DTYPE", dtype);
            launch.define("OUTPUT", op.output.dtype).define("LOCATES", locates);
            launch.define("RESUMES", earlier.is_some()).reaches(op.shape.iter().product());
            launch.define("DENSE", dense).define("ACROSS", dense && across).exchange(exchange);
            launch.shape(&grid).int(rank - kept).int(across);
            launch.counts([op.shape[axis], steps, span, splits, jobs, outputs]).team(team);
            launch
                .buffer(op.output.slot)
                .buffer(values.as_ref().map_or(unused, |values| values.slot));
            launch.buffer(positions.unwrap_or(unused)).buffer(earlier.unwrap_or(unused));
            launch.fused(Form::Terms, &op.values, &[]).loading(|_| load);
        });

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
