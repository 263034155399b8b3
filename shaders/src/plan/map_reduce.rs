//! Fused reductions. A row stays in registers if it fits, and is streamed if it does not. An op of
//! one pass may split its rows among groups, and is then finished by another such op.

use twinsor_core::expr::NodeRule;
use twinsor_core::op::{MapReduce, Operand, Passes, Rows};
use twinsor_core::{Layout, Result};

use super::reduce::{Frame, MOST_STEPS};
use super::{Expression, LOOP_BUDGET, Sharing, is_large};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::{View, Views, closest_axis};
use crate::{Plan, Target};

const MAP_REDUCE: Kernel = kernel!("map_reduce": "map_reduce" "teams");

/// The vectors of inputs that an invocation can keep in registers.
const INPUT_VECTORS: usize = 16;

/// Whether giving each of `rows` to one team keeps the device busy, or leaves it idle for less time
/// than another launch would take.
pub fn takes_whole_rows(rows: Rows, target: &Target) -> bool {
    let frame = Frame::new(&[rows.count, rows.length], 1, Some(rows.are_innermost.into()));
    let (tasks, terms) = match rows.are_innermost {
        true => (rows.count, rows.length.div_ceil(4)),
        false => (rows.count.div_ceil(4), rows.length),
    };
    let Sharing { team, splits, .. } =
        Sharing::new(tasks, terms, frame.teams(tasks), MOST_STEPS, target);
    // Then each compute unit has about a group.
    let is_spread = rows.are_innermost && tasks >= target.invocations / 16 / team;
    splits == 1 || is_spread && terms <= team * MOST_STEPS / 2
}

/// Plans a [`MapReduce`], unless one row is too large to bind, or takes several passes and is too
/// long for a team.
pub fn map_reduce(op: &MapReduce, target: &Target) -> Result<Option<Plan>> {
    let mut is_planned = false;
    let plan = Planner::run(target, |planner| planner.map_reduce(op).map(|it| is_planned = it))?;
    Ok(is_planned.then_some(plan))
}

/// How teams cover the rows.
struct Cover {
    frame: Frame,
    /// Its pieces are whole rows.
    tiling: Tiling,
    sharing: Sharing,
    /// The vectors that an invocation loads together.
    batch: usize,
    in_registers: bool,
}

impl Planner<'_> {
    fn map_reduce(&mut self, op: &MapReduce) -> Result<bool> {
        let passes = op.passes();
        let Some(cover) = Cover::new(op, &passes, self.target) else { return Ok(false) };
        let splits = cover.sharing.splits;
        if splits == 1 {
            return self.launch_passes(op, &passes, cover).map(|()| true);
        }
        let (values, shape) = (op.partial_folds(), [&op.shape[..op.kept], &[splits]].concat());
        let roots = values.expr.roots.iter();
        let partials: Vec<_> =
            roots.map(|&id| self.temporary(values.expr.dtype(id), &shape)).collect();
        let first_split = |all: &Operand| Operand { layout: all.layout.select(op.kept, 0), ..*all };
        let outputs = partials.iter().map(first_split).collect();
        let first = MapReduce { values, outputs, shape: op.shape.clone(), kept: op.kept };
        self.launch_passes(&first, &first.passes(), cover)?;
        self.map_reduce(&op.over_partials(&partials))
    }

    fn launch_passes(&mut self, op: &MapReduce, passes: &Passes, cover: Cover) -> Result<()> {
        let Cover { frame, mut tiling, sharing, batch, in_registers } = cover;
        let (mut views, expression) = (arranged(op, &frame), Expression::of(&op.values));
        for output in &mut views[op.values.inputs.len()..] {
            output.reach = sharing.splits as isize - 1;
        }
        cut_between_rows(&mut tiling, &frame, |tiling, axes| {
            tiling.bind(&views, axes, self.target)
        });
        tiling.pieces().try_for_each(|piece| {
            let (tasks, terms) = frame.tasks_and_terms(&piece.shape);
            let (large, columns) = (is_large(&piece.shape), piece.shape[piece.shape.len() - 1]);
            let regular =
                large && columns % 4 == 0 && (frame.keeps_columns || terms == columns / 4);
            self.launch(Draft {
                knows_alignment: large,
                row_axes: frame.row_axes,
                constants: &[
                    ("KEEPS_COLUMNS", frame.keeps_columns.into()),
                    ("ROWS", if frame.keeps_columns { 4 } else { 1 }),
                    ("REGULAR", regular.into()),
                    ("BATCH", batch),
                    ("IN_REGISTERS", in_registers.into()),
                    ("STORES_ELEMENTS", passes.stores_elements().into()),
                ],
                arguments: &[
                    ("tasks", tasks),
                    ("terms", terms),
                    ("team", sharing.team),
                    ("steps", sharing.steps),
                ],
                expr: Some(expression.expr),
                passes: Some(passes),
                scalars: expression.scalars,
                groups: sharing.groups(tasks),
                work: piece.shape.iter().product::<usize>() * cost(op, passes),
                ..Draft::new(MAP_REDUCE, expression.dtype(), &piece.shape, &piece.of(&views))
            })
        })
    }
}

impl Cover {
    fn new(op: &MapReduce, passes: &Passes, target: &Target) -> Option<Self> {
        let frame = Frame::new(&op.shape, op.kept, closest_axis(&View::inputs(&op.values)));
        let views = arranged(op, &frame);
        let mut tiling = Tiling::new(&views[0].layout.shape);
        cut_between_rows(&mut tiling, &frame, |tiling, axes| {
            tiling.bind(&views, axes.clone(), target);
            let others = tiling.elements(0..tiling.tile.len()) / tiling.elements(axes.clone());
            tiling.limit_work(axes, others.saturating_mul(cost(op, passes)), target);
        });
        let elements = tiling.elements(0..tiling.tile.len());
        let most_elements = (target.launch_work / cost(op, passes)).min(1 << 30);
        if !tiling.binds(&views, target) || elements > most_elements {
            return None;
        }

        let (tasks, terms) = frame.tasks_and_terms(&tiling.tile);
        let turns = Expression::of(&op.values).turns() * passes.count();
        let (most_steps, teams) = ((LOOP_BUDGET / turns).clamp(1, MOST_STEPS), frame.teams(tasks));
        let mut sharing = Sharing::new(tasks, terms, teams, most_steps, target);
        let inputs = (0..).zip(&op.values.expr.nodes).filter(|(id, node)| {
            matches!(node.rule, NodeRule::Input(_)) && !passes.is_per_row(*id)
        });
        let loaded = inputs.clone().count();
        let mut batch = match is_large(&tiling.tile) {
            true if 4 * loaded <= INPUT_VECTORS && op.values.expr.nodes.len() <= 8 => 4,
            true => 2,
            false => 1,
        };
        let mut in_registers = false;
        if passes.count() > 1 {
            let reused = inputs.filter(|(id, _)| passes.needing(*id).count() > 1).count();
            let vectors = reused.max(loaded.div_ceil(2));
            // A large launch keeps its teams small. Rows side by side would each pay for a fold across the team, and
            // many costly nodes at once take so many registers that few groups run together.
            let (mut largest_team, mut most) = (teams[1], 8);
            if is_large(&tiling.tile) && frame.keeps_columns {
                largest_team = sharing.team;
            }
            let mut varying =
                (0..).zip(&op.values.expr.nodes).filter(|(id, _)| !passes.is_per_row(*id));
            if varying.any(|(_, node)| node.rule.is_costly()) {
                most = 4;
            }
            let fits = |&each: &usize| {
                each <= most && terms <= each * largest_team && each * vectors <= INPUT_VECTORS
            };
            let mut team = sharing.team.max(terms.div_ceil(most_steps).next_power_of_two());
            if let Some(each) = [2, 4, 8].into_iter().find(fits) {
                (team, batch, in_registers) =
                    (terms.div_ceil(each).next_power_of_two(), each, true);
            }
            sharing = Sharing { team, steps: terms.div_ceil(team), splits: 1 };
        }
        let fits = sharing.team <= Target::GROUP && sharing.steps <= most_steps;
        fits.then_some(Self { frame, tiling, sharing, batch, in_registers })
    }
}

/// The work of one element.
fn cost(op: &MapReduce, passes: &Passes) -> usize {
    (Expression::of(&op.values).cost() + op.values.inputs.len()) * passes.count() + op.outputs.len()
}

/// The inputs and then the outputs, over the axes of `frame`.
fn arranged(op: &MapReduce, frame: &Frame) -> Views {
    let mut views = View::around(&op.values, &op.outputs);
    for View { layout, .. } in &mut views {
        let repeat = |layout: Layout, axis: usize| layout.insert(axis, op.shape[axis], 0);
        *layout = (layout.rank()..op.shape.len()).fold(layout.clone(), repeat);
    }
    frame.arrange(&mut views);
    views
}

/// Lets `cut` go along each range of axes that `frame` keeps.
fn cut_between_rows(
    tiling: &mut Tiling,
    frame: &Frame,
    cut: impl Fn(&mut Tiling, std::ops::Range<usize>),
) {
    cut(tiling, 0..frame.outer_axes);
    if frame.keeps_columns {
        cut(tiling, tiling.tile.len() - 1..tiling.tile.len());
    }
}
