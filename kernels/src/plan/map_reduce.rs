//! Fused reductions. A row stays in registers if it fits, and is streamed if it does not. An op of
//! one pass may split its rows among work-groups, and is then finished by another such op.

use twinsor_core::expr::NodeRule;
use twinsor_core::op::{Fused, MapReduce, Operand, Passes, Rows};
use twinsor_core::{Layout, Shape};

use super::reduce::{LARGE, vectors_lie_across};
use super::{MOST_STEPS, Plan, in_vectors, moves_as_vectors, viewed};
use crate::Traits;
use crate::kernel::{Form, Load};
use crate::launch::Team;
use crate::work::{self, Work};

/// How teams cover the rows.
struct Cover {
    across: bool,
    lanes: usize,
    /// The axis that vectors lie along.
    axis: usize,
    /// The shape, counting vectors.
    grid: Shape,
    /// How many teams it takes if no row is split, and the vectors of each.
    jobs: usize,
    steps: usize,
    team: Team,
    /// The steps that one team takes.
    span: usize,
    /// The vectors that a work-item loads together.
    batch: usize,
    in_registers: bool,
}

impl Traits {
    /// Whether giving each of `rows` to one team keeps the device busy, or leaves it idle for less time
    /// than another launch would take.
    pub fn takes_whole_rows(&self, rows: Rows) -> bool {
        let shape = [rows.count, rows.length];
        let cover = Plan::new(*self).cover(&shape, 1, !rows.are_innermost, self.lanes(), 1);
        cover.span >= cover.steps
    }
}

impl Plan {
    /// Adds a fused reduction, unless it has several passes over rows that are too long for a team.
    pub fn map_reduce(&mut self, op: &MapReduce) {
        let (passes, MapReduce { values, shape, kept, .. }) = (op.passes(), op);
        let varying = |registers: fn(usize) -> bool| {
            let inputs = (0..).zip(&values.expr.nodes).filter(|(id, node)| {
                matches!(node.rule, NodeRule::Input(_))
                    && !passes.is_per_row(*id)
                    && registers(passes.needing(*id).count())
            });
            inputs.map(|(_, node)| node.dtype.bits()).collect::<Vec<_>>()
        };
        let (loaded, reused) = (varying(|_| true), varying(|passes| passes > 1));
        let across = vectors_lie_across(values, shape, *kept, self.traits.lanes());
        let is_narrow = !across && loaded.iter().all(|&bits| bits <= 16);
        let lanes = self.traits.lanes().max(if is_narrow { 8 } else { 1 });
        let registers =
            |inputs: &[usize]| lanes * inputs.iter().map(|it| it.div_ceil(32)).sum::<usize>();

        let mut cover = self.cover(shape, *kept, across, lanes, 2);
        if !self.traits.is_cpu() && shape.iter().product::<usize>() >= LARGE {
            cover.batch = if 4 * registers(&loaded) <= self.input_registers() { 4 } else { 2 };
        }
        if passes.count() > 1 {
            // An input that serves one pass is in registers only for that one.
            let registers = registers(&reused).max(registers(&loaded) / 2);
            if self.keep_rows_whole(&mut cover, registers) {
                self.launch_passes(op, values, &op.outputs, passes, &cover);
            }
        } else if cover.span >= cover.steps {
            self.launch_passes(op, values, &op.outputs, passes, &cover);
        } else {
            self.split(op, &cover);
        }
    }

    /// The registers of a work-item that inputs may take.
    fn input_registers(&self) -> usize {
        (self.traits.registers / 2).min(64)
    }

    /// Long rows are split until their work-items would keep the device busy `fills` times over.
    fn cover(
        &self,
        shape: &[usize],
        kept: usize,
        across: bool,
        lanes: usize,
        fills: usize,
    ) -> Cover {
        let axis = if across { kept - 1 } else { shape.len() - 1 };
        let lanes = if across { self.traits.lanes_across(shape[axis]) } else { lanes };
        let grid = in_vectors(shape, axis, lanes);
        let (jobs, steps) = (grid[..kept].iter().product(), grid[kept..].iter().product());
        let (team, span) = self.share(jobs, steps, across, self.traits.group(8), fills);
        Cover { across, lanes, axis, grid, jobs, steps, team, span, batch: 1, in_registers: false }
    }

    /// Has each team take a whole row, in which a vector of the inputs takes so many `registers`, and
    /// says whether it can.
    fn keep_rows_whole(&self, cover: &mut Cover, registers: usize) -> bool {
        let group = self.traits.group(8);
        // Neighbouring teams should still read 512 bytes of a line together.
        let side_by_side = if cover.across { cover.jobs.next_power_of_two().min(32) } else { 1 };
        let largest =
            self.traits.largest_team(group / side_by_side, cover.across).max(cover.team.size);
        let fits = |&batch: &usize| {
            cover.steps <= batch * largest && batch * registers <= self.input_registers()
        };
        // While the rows keep the device busy, a larger batch means fewer rounds of exchange.
        let is_plenty = !cover.across
            && cover.steps >= 32
            && cover.jobs * cover.steps >= 16 * self.traits.busy_items();
        let batches = if is_plenty { [4, 2, 8] } else { [2, 4, 8] };
        if let Some(batch) = batches.into_iter().find(fits).filter(|_| !self.traits.is_cpu()) {
            cover.team = Team::covering(cover.steps.div_ceil(batch), largest);
            (cover.batch, cover.in_registers) = (batch, true);
        } else if cover.steps > MOST_STEPS * cover.team.size {
            cover.team.size = largest;
        }
        cover.team.spacing = if cover.across { group / cover.team.size } else { 1 };
        cover.span = cover.steps;
        cover.steps <= MOST_STEPS * cover.team.size
    }

    /// Folds each split of each row, and then those results.
    fn split(&mut self, op: &MapReduce, cover: &Cover) {
        let (values, splits) = (op.partial_folds(), cover.steps.div_ceil(cover.span));
        let shape = [&[splits], &op.shape[..op.kept]].concat();
        let roots = values.expr.roots.iter();
        let partials: Vec<_> =
            roots.map(|&id| self.temporary(&shape, values.expr.dtype(id))).collect();
        let seen = |view: &dyn Fn(&Layout) -> Layout| {
            partials
                .iter()
                .map(|partial| viewed(partial, view(&partial.layout)))
                .collect::<Vec<_>>()
        };
        let first = MapReduce { values, outputs: seen(&|all| all.select(0, 0)), ..op.clone() };
        self.launch_passes(op, &first.values, &partials, first.passes(), cover);
        let by_row = |all: &Layout| all.select(0, 0).insert(op.kept, splits, all.strides[0]);
        self.map_reduce(&op.over_partials(&seen(&by_row)));
    }

    /// One launch over the shape of `op`. If it splits the rows, `outputs` have a first axis for that.
    fn launch_passes(
        &mut self,
        op: &MapReduce,
        values: &Fused,
        outputs: &[Operand],
        passes: Passes,
        cover: &Cover,
    ) {
        let Cover { across, lanes, axis, jobs, steps, team, span, .. } = *cover;
        let is_large = op.shape.iter().product::<usize>() >= LARGE;
        let is_whole = is_large && op.shape[axis].is_multiple_of(lanes);
        // A streamed row follows the memory of its first input that is read along it.
        let is_streamed = is_large
            && !across
            && !cover.in_registers
            && span >= steps
            && op.shape.len() == op.kept + 1;
        let leader =
            values.inputs.iter().find(|it| it.slot.is_some() && it.layout.strides[axis] != 0);
        let leader = leader.filter(|it| is_streamed && self.realigns(&it.layout, lanes));
        let load = |number: usize| match &values.inputs[number].layout {
            layout if is_whole && leader.is_none() && moves_as_vectors(layout, axis, lanes) => {
                Load::Dense
            }
            layout if is_large && layout.strides[axis] == 0 => Load::Repeated,
            _ => Load::Any,
        };

        let (splits, mut grid, mut spread) =
            (steps.div_ceil(span), cover.grid.clone(), values.clone());
        if splits > 1 {
            grid.insert(0, splits);
            spread.inputs.iter_mut().for_each(|it| it.layout = it.layout.insert(0, splits, 0));
        }
        let along_rows = |output: &Operand| {
            let repeat = |layout: Layout, axis| layout.insert(axis, 1, 0);
            viewed(output, (output.layout.rank()..grid.len()).fold(output.layout.clone(), repeat))
        };
        let outputs: Vec<_> = outputs.iter().map(along_rows).collect();

        let group = self.traits.group(8);
        let exchange = self.exchange(team, group);
        self.launch("map_reduce", group, team.items(jobs * splits), |launch| {
            let reduced_axes = op.shape.len() - op.kept;
            launch.define("LANES", lanes).exchange(exchange);
            launch.define("ACROSS", across).define("WHOLE", is_whole && leader.is_none());
            launch.define("REALIGNS", leader.is_some());
            launch.define("ONE_AXIS", is_large && reduced_axes == 1);
            launch.define("BATCH", cover.batch).define("IN_REGISTERS", cover.in_registers);
            launch.define("FOLDING", passes.folding());
            launch.define("STORES_ELEMENTS", passes.stores_elements());
            launch.shape(&grid).int(reduced_axes);
            launch.counts([op.shape[axis], steps, span, jobs * splits, jobs]).team(team);
            if let Some(leader) = leader {
                launch.layout(&leader.layout);
            }
            launch.fused(Form::Passes(passes), &spread, &outputs).loading(load);
        });
    }
}

impl Work for MapReduce {
    fn work(&self) -> u64 {
        let each = work::element(&self.values, &self.outputs[0]) * self.values.expr.folds().count();
        work::total(self.shape.iter().product(), each)
    }
}
