//! Householder's reflections: the QR factorisation of a panel, and the reductions to a band.

use twinsor_core::op::{Factor, Operand};

use super::{MOST_ROUNDS, PANEL, Plan, part, sizes, transposed};
use crate::launch::{Exchange, Team};
use crate::plan::MOST_STEPS;

/// Past so many rows, reflecting a panel in one work-group is slower than the core's composition,
/// unless there are panels for all the others too.
const TALLEST_LONE_PANEL: usize = 1 << 13;

/// The most work-groups that share a tall panel. Each adds up the partial sums of all.
const MOST_SHARERS: usize = 256;

impl Plan {
    pub(super) fn householder(&mut self, op: &Factor, scales: &Operand) {
        let ([batch, rows, columns], work) = (op.sizes(), op.result());
        let group = self.panel_group(rows <= 128);
        if let Some([item_rows, strip]) = self.register_strip(op, group) {
            return self.launch_dense(
                "householder_register_panel",
                group,
                batch,
                work.dtype,
                |launch| {
                    launch
                        .define("ITEM_ROWS", item_rows)
                        .define("STRIP", strip)
                        .int(rows)
                        .int(columns);
                    launch.operand(&op.input).operand(&work).buffer(scales.slot);
                },
            );
        }
        if self.panel_group(false) >= PANEL {
            return self.householder_tall_panel(op, scales);
        }
        let runs = |members: usize| 1 + rows.div_ceil(self.item_rows() * members);
        let rounds = 4 * runs(group) + (columns - 1).div_ceil(group) * 2 * runs(1);
        let is_lone = rows > TALLEST_LONE_PANEL && batch < self.traits.compute_units;
        if rounds <= MOST_ROUNDS && !is_lone {
            self.copy_input(op);
            self.in_steps("householder_panel", group, &work, rounds, |launch| {
                launch.buffer(scales.slot).exchange(Exchange::LocalMemory);
            });
        }
    }

    /// Adds a launch for each column and one more, unless a work-item's loops would be too long.
    fn householder_tall_panel(&mut self, op: &Factor, scales: &Operand) {
        let ([batch, rows, columns], work, group) =
            (op.sizes(), op.result(), self.panel_group(false));
        let wanted = (2 * self.traits.compute_units).div_ceil(batch);
        let needed = (rows * PANEL / group).div_ceil(MOST_STEPS);
        let span = rows.div_ceil(wanted.max(needed).min(MOST_SHARERS)).next_multiple_of(4 * PANEL);
        if span * PANEL / group > MOST_ROUNDS {
            return;
        }
        let groups = rows.div_ceil(span);
        let partials = self.temporary(&[batch, 2, groups + 1, PANEL + 2], work.dtype);
        self.copy_input(op);
        for step in 0..=columns {
            self.launch_dense(
                "householder_tall_panel",
                group,
                batch * groups,
                work.dtype,
                |launch| {
                    launch.define("ITEM_ROWS", 4).exchange(Exchange::LocalMemory);
                    launch.shape(&[batch, groups]).counts([rows, span]).int(columns).int(step);
                    launch.operand(&work).buffer(partials.slot).buffer(scales.slot);
                },
            );
        }
    }

    /// The rows and the columns of a panel that each of a `group` holds, if its registers have room for a strip.
    fn register_strip(&self, op: &Factor, group: usize) -> Option<[usize; 2]> {
        let words = op.input.dtype.bits() / 32;
        let elements = if self.traits.is_roomy() { 128 } else { 32 } / words;
        let item_rows = op.sizes()[1].div_ceil(group).next_power_of_two().max(4);
        let strip = (elements / item_rows).min(8 / words);
        (!self.traits.is_cpu() && strip >= 4 && item_rows <= 16).then_some([item_rows, strip])
    }

    /// Reduces to tridiagonal form if `symmetric`, and to bidiagonal form if not. A CPU is better served by the
    /// composition, whose products are vectorised.
    pub(super) fn reduce_to_band(&mut self, op: &Factor, scales: &Operand, symmetric: bool) {
        const ITEM_ROWS: usize = 4;
        let ([batch, size, _], dtype, turns) = (op.sizes(), op.input.dtype, scales.layout.shape[1]);
        let group = self.traits.group(32).min(if size <= 128 { 64 } else { 256 });
        if self.traits.is_cpu() || group < 16 || 16 * size / group > MOST_ROUNDS {
            return;
        }
        let work = self.temporary(&[batch, size, size], dtype);
        let vectors = self.temporary(&[batch, 4, size], dtype);
        self.copy(&transposed(&op.input), &work);
        if symmetric {
            // No turn writes above the diagonal.
            self.copy_input(op);
        }
        let (mut rest, mut result) = (transposed(&work), op.result());
        for turn in 0..turns {
            let [_, height, width] = sizes(&rest);
            // Where rows are dense, neighbouring work-items take neighbouring columns, and more of them if that
            // still leaves a work-group for each compute unit.
            let across = !symmetric && turn % 2 == 1;
            let teams =
                if across && batch * width >= 16 * self.traits.compute_units { 16 } else { 8 };
            let team = Team { size: group / teams, spacing: if across { teams } else { 1 } };
            let groups = (width - 1).div_ceil(teams).max(1);
            self.launch_dense("band_turn", group, batch * groups, dtype, |launch| {
                launch.define("SYMMETRIC", symmetric).define("ITEM_ROWS", ITEM_ROWS);
                launch.exchange(Exchange::LocalMemory).reaches(4 * batch * size);
                launch.shape(&[batch, groups * teams]).counts([size, turn, turns, height, width]);
                launch.team(team).operand(&rest).operand(&result);
                launch.buffer(vectors.slot).buffer(scales.slot);
            });
            [rest, result] = [rest, result].map(|matrices| match symmetric {
                true => part(&matrices, 1..height, 1..width),
                false => transposed(&part(&matrices, 0..height, 1..width)),
            });
        }
    }
}
