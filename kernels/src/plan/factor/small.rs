//! Small matrices, which come in large batches: a work-item or a team takes a whole one, in one launch.

use twinsor_core::dtype::byte_len;
use twinsor_core::op::{Factor, Operand};

use super::Plan;

impl Plan {
    /// The lines of the square that stands for the matrices of `op`, if a work-item's registers hold it.
    pub(super) fn small_size(&self, op: &Factor) -> Option<usize> {
        let [_, rows, columns] = op.sizes();
        let fits = |size: usize| {
            self.traits.is_cpu()
                || byte_len(op.input.dtype, size * size) <= 2 * self.traits.registers + 32
        };
        [4, 8].into_iter().find(|&size| rows.max(columns) <= size && fits(size))
    }

    pub(super) fn lu_small(&mut self, op: &Factor, order: &Operand, size: usize) {
        let ([batch, rows, columns], group) = (op.sizes(), self.traits.group(0).min(64));
        self.launch_dense("lu_small", group, batch.div_ceil(group), op.input.dtype, |launch| {
            launch.define("SIZE", size).counts([batch]).int(rows).int(columns);
            launch.operand(&op.input).operand(&op.result()).buffer(order.slot);
        });
    }

    /// The most lines of a triangle for [`solve_small`](Self::solve_small).
    pub(super) const SMALL_TRIANGLE: usize = 8;

    pub(super) fn solve_small(&mut self, op: &Factor, triangle: &Operand, unit: bool) {
        let ([batch, rows, columns], group) = (op.sizes(), self.traits.group(0).min(64));
        let count = batch * columns;
        self.launch_dense("solve_small", group, count.div_ceil(group), op.input.dtype, |launch| {
            launch.define("SIZE", Self::SMALL_TRIANGLE).shape(&[batch, columns]).counts([count]);
            launch.int(rows).int(unit).operand(triangle).operand(&op.input).operand(&op.result());
        });
    }

    /// Adds nothing if local memory cannot hold a matrix with its rotations.
    pub(super) fn jacobi(&mut self, op: &Factor) {
        let ([batch, rows, _], dtype) = (op.sizes(), op.input.dtype);
        let size = rows.next_power_of_two().max(4);
        let room = (self.traits.local_memory - 64) / byte_len(dtype, size * (2 * size + 4));
        if room == 0 {
            return;
        }
        let most = self.traits.group(0).min(64);
        let team = most.min(size / 2);
        let teams = (most / team).min(1 << room.ilog2());
        self.launch_dense("jacobi", teams * team, batch.div_ceil(teams), dtype, |launch| {
            launch
                .define("SIZE", size)
                .define("TEAM", team)
                .define("MOST_SWEEPS", Factor::MOST_SWEEPS);
            launch.counts([batch]).int(rows).operand(&op.input).operand(&op.result());
        });
    }
}
