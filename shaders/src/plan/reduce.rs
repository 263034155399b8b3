//! Reductions.
//!
//! Where one team cannot take all the terms of a result, the results of the splits are stored and
//! then reduced in their turn. Nothing depends on the order in which groups run.

use twinsor_core::dtype::widened;
use twinsor_core::expr::NodeRule;
use twinsor_core::op::{Reduce, Reduction};
use twinsor_core::{DType, Layout, Result, Shape};

use super::{Expression, GROUP, LOOP_BUDGET, Sharing, is_large, key_dtype, leaf};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::{Backing, INPUTS, View, Views, closest_axis, insert_axis, move_axis};
use crate::{Plan, Target};

const FOLD: Kernel = kernel!("fold": "reduce" "teams" "fold");
const CHOOSE: Kernel = kernel!("argmax": "reduce" "teams" "choose");

/// The most terms that are summed one after another, which bounds the error of a float sum.
pub(super) const MOST_STEPS: usize = 128;

/// Plans a [`Reduce`].
pub fn reduce(op: &Reduce, target: &Target) -> Result<Plan> {
    let (mut inputs, output) = (View::inputs(&op.values), View::written("output", &op.output));
    if !matches!(op.reduction, Reduction::Fold(_)) {
        let reduced = Layout::contiguous(&op.shape[output.layout.rank()..]);
        let positions = reduced.broadcast(&op.shape);
        inputs
            .extend(positions.map(|at| View::new("positions", Backing::Positions, DType::I32, at)));
    }
    Planner::run(target, |planner| {
        planner.reduce(op.reduction, Expression::of(&op.values), inputs, &op.shape, &output)
    })
}

impl Planner<'_> {
    /// Reduces `expression` over the axes of `shape` that follow those of `output`. For argmax and
    /// argmin, one of the inputs is called `positions`.
    pub(super) fn reduce(
        &mut self,
        reduction: Reduction,
        expression: Expression<'_>,
        mut views: Views,
        shape: &[usize],
        output: &View,
    ) -> Result<()> {
        let (kept_shape, reduced_shape) = shape.split_at(output.layout.rank());
        let frame = Frame::new(shape, kept_shape.len(), closest_axis(&views));
        let spread = |view: View| {
            let mut views = [view];
            for &size in reduced_shape {
                let rank = views[0].layout.rank();
                insert_axis(&mut views, rank, size);
            }
            frame.arrange(&mut views);
            views
        };
        frame.arrange(&mut views);
        let [mut whole] = spread(output.writing("output"));
        let (rank, reduced) = (whole.layout.rank(), frame.reduced());

        let mut tiling = Tiling::new(&whole.layout.shape);
        let cost = expression.cost() + views.len();
        tiling.bind(&views, 0..rank, self.target);
        tiling.limit_work(0..rank, cost, self.target);
        let (tasks, terms) = frame.tasks_and_terms(&tiling.tile);
        let most_steps = (LOOP_BUDGET / expression.turns()).clamp(1, MOST_STEPS);
        let sharing = Sharing::new(tasks, terms, frame.teams(tasks), most_steps, self.target);
        let splits = sharing.splits * tiling.count(reduced.clone());

        // What the next pass reads, and the same elements as this pass writes them.
        let (dtype, partial_shape) = (expression.dtype(), [kept_shape, &[splits]].concat());
        let (kernel, fold, partial_dtype) = match reduction {
            Reduction::Fold(fold) => (FOLD, Some(fold), widened(dtype)),
            Reduction::ArgMax | Reduction::ArgMin => (CHOOSE, None, key_dtype(dtype)),
        };
        let mut partials = Views::new();
        if splits > 1 && fold.is_some() {
            partials.push(self.scratch("output", partial_dtype, &partial_shape));
        } else if splits > 1 {
            partials.push(self.scratch("keys", partial_dtype, &partial_shape));
            partials.push(self.scratch("output", DType::I32, &partial_shape));
        }
        let inputs = views.len();
        for partial in &partials {
            [whole] = spread(partial.clone().with_layout(|all| all.select(kept_shape.len(), 0)));
            views.push(View { reach: sharing.splits as isize - 1, ..whole.clone() });
        }
        if splits == 1 {
            views.extend(fold.is_none().then(|| whole.absent("keys", partial_dtype)));
            views.push(whole);
        }
        // The outputs vary only along the kept axes, so this leaves the splits as they are.
        tiling.bind(&views[inputs..], 0..rank, self.target);

        let counted =
            views.iter().any(|view| (view.name, view.backing) == ("positions", Backing::Positions));
        for piece in tiling.pieces() {
            let mut views = piece.of(&views);
            let first_split = tiling.number(&piece, reduced.clone()) * sharing.splits;
            views[inputs..].iter_mut().for_each(|output| output.layout.offset += first_split);
            let (tasks, terms) = frame.tasks_and_terms(&piece.shape);
            let (large, columns) = (is_large(&piece.shape), piece.shape[rank - 1]);
            let regular =
                large && columns % 4 == 0 && (frame.keeps_columns || terms == columns / 4);
            let ahead = match expression.cost() {
                ..=3 if large => 4,
                ..=6 => 2,
                _ => 1,
            };
            self.launch(Draft {
                knows_alignment: large,
                fold,
                row_axes: frame.row_axes,
                constants: &[
                    ("KEEPS_COLUMNS", frame.keeps_columns.into()),
                    ("AHEAD", ahead),
                    ("REGULAR", regular.into()),
                    ("RISING", (regular && counted).into()),
                ],
                arguments: &[
                    ("tasks", tasks),
                    ("terms", terms),
                    ("team", sharing.team),
                    ("steps", sharing.steps),
                    ("flip", if reduction == Reduction::ArgMin { usize::MAX } else { 0 }),
                ],
                expr: Some(expression.expr),
                scalars: expression.scalars,
                groups: sharing.groups(tasks),
                work: piece.shape.iter().product::<usize>() * cost,
                ..Draft::new(kernel, dtype, &piece.shape, &views)
            })?;
        }
        if splits == 1 {
            return Ok(());
        }
        let names = [INPUTS[0], "positions"];
        let inputs = partials.iter().zip(names).map(|(view, name)| view.reading(name)).collect();
        let (next, expr) = (
            fold.map_or(Reduction::ArgMax, Reduction::Fold),
            leaf(NodeRule::Input(0), partial_dtype),
        );
        self.reduce(next, Expression::plain(&expr), inputs, &partial_shape, output)
    }
}

/// The axes of a reduction as the kernel takes them. The columns are the axis that the input lies
/// along in memory, whether that is kept or reduced; the other kept axes are the outer ones, and
/// the other reduced axes the rows.
pub(super) struct Frame {
    columns: usize,
    pub keeps_columns: bool,
    pub outer_axes: usize,
    pub row_axes: usize,
    /// Where an axis of size 1 has to stand in for outer axes or rows that there are none of.
    filler: Option<usize>,
}

impl Frame {
    pub fn new(shape: &[usize], kept: usize, closest: Option<usize>) -> Self {
        let columns = closest.unwrap_or(shape.len() - 1);
        let keeps_columns = columns < kept;
        let outer = kept - usize::from(keeps_columns);
        let rows = shape.len() - 1 - outer;
        let filler = (outer == 0 || rows == 0).then_some(outer);
        Self { columns, keeps_columns, outer_axes: outer.max(1), row_axes: rows.max(1), filler }
    }

    pub fn arrange(&self, views: &mut [View]) {
        if let Some(rank) = views.first().map(|view| view.layout.rank()) {
            move_axis(views, self.columns, rank - 1);
        }
        if let Some(axis) = self.filler {
            insert_axis(views, axis, 1);
        }
    }

    pub fn reduced(&self) -> std::ops::Range<usize> {
        self.outer_axes..self.outer_axes + self.row_axes + usize::from(!self.keeps_columns)
    }

    pub fn tasks_and_terms(&self, shape: &[usize]) -> (usize, usize) {
        let mut vectors = Shape::from_slice(shape);
        vectors[shape.len() - 1] = shape[shape.len() - 1].div_ceil(4);
        let terms: usize = vectors[self.reduced()].iter().product();
        (vectors.iter().product::<usize>() / terms, terms)
    }

    /// The smallest and the largest team whose neighbouring invocations read neighbouring memory.
    pub fn teams(&self, tasks: usize) -> [usize; 2] {
        if self.keeps_columns { [1, GROUP / tasks.min(16).next_power_of_two()] } else { [8, GROUP] }
    }
}
