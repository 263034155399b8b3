//! Factorisations, in place in the output, a panel of columns at a time.
//!
//! One work-group takes each matrix's panel, since every step waits for the one before. The whole
//! device then takes the panel's product off what is left, if it can in the launch of the next panel.
//! So the launches depend on the size of the matrices, never on their number, and nothing is read back.

mod look_ahead;
mod reflections;
mod small;

use std::ops::Range;

use smallvec::smallvec;
use twinsor_core::dtype::byte_len;
use twinsor_core::expr::{Binary, Expr, Node, NodeRule};
use twinsor_core::op::{Factor, Fused, Input, Map, Matmul, Method, Operand};
use twinsor_core::{DType, Layout};

use self::look_ahead::Update;
use super::{Plan, single_node, viewed};
use crate::launch::Builder;
use crate::work::{self, Work};

const PANEL: usize = Factor::PANEL;

/// The most rounds of loops for a work-item in one launch. A panel whose steps take more is shared
/// among launches, and one with a single step that does is declined.
const MOST_ROUNDS: usize = 1 << 14;

impl Plan {
    /// Adds a [`Factor`], unless its columns are too long for one work-group.
    pub fn factor(&mut self, op: &Factor) {
        let (rows, work) = (op.sizes()[1], op.result());
        if self.traits.local_memory < byte_len(work.dtype, 2 * PANEL * PANEL) {
            return;
        }
        match &op.method {
            Method::Lu(order) => {
                let group = self.panel_group(rows <= 128);
                if let Some(size) = self.small_size(op) {
                    self.lu_small(op, order, size);
                } else if self.lu_rounds(rows, group) <= MOST_ROUNDS {
                    self.copy_input(op);
                    self.lu(&work, order, group);
                }
            }
            Method::Cholesky => {
                self.copy_input(op);
                self.cholesky(&work);
            }
            Method::Householder(scales) => self.householder(op, scales),
            Method::Solve(triangle, unit) if rows <= Self::SMALL_TRIANGLE => {
                self.solve_small(op, triangle, *unit);
            }
            Method::Solve(triangle, unit) => {
                self.copy_input(op);
                self.solve(triangle, &work, *unit);
            }
            Method::Tridiagonal(scales) => self.reduce_to_band(op, scales, true),
            Method::Bidiagonal(scales) => self.reduce_to_band(op, scales, false),
            Method::Jacobi => self.jacobi(op),
        }
    }

    fn copy_input(&mut self, op: &Factor) {
        self.copy(&transposed(&op.input), &op.output);
    }

    fn lu(&mut self, work: &Operand, order: &Operand, group: usize) {
        let [batch, rows, columns] = sizes(work);
        let positions = Layout::contiguous(&[rows]).insert(0, batch, 0);
        let row = Input { slot: None, dtype: DType::I32, layout: positions };
        let values = single_node(NodeRule::Input(0), DType::I32, vec![row]);
        self.map(&Map { values, outputs: vec![order.clone()] });

        let swaps = self.temporary(&[batch, PANEL], DType::I32);
        for own in panels(rows.min(columns)) {
            let Range { start, end } = own;
            let order = viewed(order, order.layout.narrow(1, start, rows - start));
            let moved = self.lu_panel(&part(work, start..rows, own.clone()), group, |launch| {
                launch.buffer(swaps.slot).operand(&order);
            });
            self.over_columns("lu_swaps", work, columns - moved, |launch| {
                launch.counts([start]).int(moved).int(own.len());
                launch.operand(&part(work, start..rows, 0..columns)).buffer(swaps.slot);
            });
            let (corner, beside) =
                (part(work, own.clone(), own.clone()), part(work, own.clone(), end..columns));
            self.solve_block(&corner, &beside, true);
            self.subtract_product(
                &part(work, end..rows, end..columns),
                [&part(work, end..rows, own), &beside],
            );
        }
    }

    /// Factors `panel`, and says how many of its columns then have their rows in the new order. `build`
    /// adds the arguments after the panel.
    fn lu_panel(&mut self, panel: &Operand, group: usize, build: impl Fn(&mut Builder)) -> usize {
        let [batch, rows, width] = sizes(panel);
        let in_registers: &[usize] = match (self.traits.is_cpu(), self.traits.is_roomy()) {
            (true, _) => &[],
            (false, false) => &[4],
            (false, true) => &[4, 8, 16],
        };
        let Some(&item_rows) = in_registers.iter().find(|&item_rows| rows <= item_rows * group)
        else {
            self.in_steps("lu_panel", group, panel, self.lu_rounds(rows, group), build);
            return width;
        };
        self.launch_dense("lu_register_panel", group, batch, panel.dtype, |launch| {
            launch.define("ITEM_ROWS", item_rows).define("STRIP", 256 / panel.dtype.bits());
            build(launch.counts([rows]).int(width).operand(panel));
        });
        0
    }

    fn cholesky(&mut self, work: &Operand) {
        let [batch, size, _] = sizes(work);
        let group = self.panel_group(true);
        if size <= PANEL && group == PANEL {
            return self.cholesky_panel(work, work, None);
        } else if self.has_update_tiles(work.dtype) {
            return self.cholesky_looking_ahead(work);
        }
        for own in panels(size) {
            let (corner, rest) = (part(work, own.clone(), own.clone()), own.end..size);
            self.launch_dense("cholesky_block", group, batch, work.dtype, |launch| {
                launch.int(own.len()).operand(&corner);
            });
            let below = part(work, rest.clone(), own);
            self.solve_block(&corner, &transposed(&below), false);
            self.subtract_product(&part(work, rest.clone(), rest), [&below, &transposed(&below)]);
        }
    }

    fn solve(&mut self, triangle: &Operand, work: &Operand, unit: bool) {
        let [_, rows, columns] = sizes(work);
        if rows > PANEL && self.has_update_tiles(work.dtype) {
            return self.solve_looking_ahead(triangle, work, unit);
        }
        for own in panels(rows) {
            let (found, rest) = (part(work, own.clone(), 0..columns), own.end..rows);
            self.solve_block(&part(triangle, own.clone(), own.clone()), &found, unit);
            let below = part(triangle, rest.clone(), own);
            self.subtract_product(&part(work, rest, 0..columns), [&below, &found]);
        }
    }

    fn solve_block(&mut self, triangle: &Operand, sides: &Operand, unit: bool) {
        let [_, size, columns] = sizes(sides);
        self.over_columns("solve_block", sides, columns, |launch| {
            launch.int(size).int(unit).operand(triangle).operand(sides);
        });
    }

    /// Takes a product off `target`.
    fn subtract_product(&mut self, target: &Operand, [left, right]: [&Operand; 2]) {
        let dtype = target.dtype;
        if target.layout.numel() == 0 {
            return;
        }
        if self.has_update_tiles(dtype) {
            let update = Update {
                target: target.clone(),
                left: left.clone(),
                right: right.clone(),
                is_lower: false,
            };
            return self.launch_dense(
                "subtract_product",
                Update::GROUP,
                update.tiles(),
                dtype,
                |launch| {
                    update
                        .describe(launch.buffer(left.slot).buffer(right.slot).buffer(target.slot));
                },
            );
        }
        // The kernels of products write a window in place as readily as new memory. They run along
        // rows, so all is transposed; and a factorisation keeps its precision, whatever products may do.
        let output = transposed(target);
        let old = Input { slot: Some(output.slot), dtype, layout: output.layout.clone() };
        let rules = [NodeRule::Input(0), NodeRule::Product, NodeRule::Binary(Binary::Sub, [0, 1])];
        let expr =
            Expr { nodes: rules.map(|rule| Node { rule, dtype }).into(), roots: smallvec![2] };
        let epilogue = Fused { expr, inputs: vec![old], scalars: Vec::new(), sites: vec![None; 3] };
        self.traits.tf32 = false;
        let (lhs, rhs) = (transposed(right), transposed(left));
        self.matmul(&Matmul { lhs, rhs, epilogue, output, extra_outputs: Vec::new() });
    }

    /// Adds launches of a kernel that works through the columns of each `panel`, in steps of so many
    /// `rounds`. `build` adds the arguments after the panel.
    fn in_steps(
        &mut self,
        name: &'static str,
        group: usize,
        panel: &Operand,
        rounds: usize,
        build: impl Fn(&mut Builder),
    ) {
        let ([batch, rows, width], steps) = (sizes(panel), MOST_ROUNDS / rounds);
        let item_rows = self.item_rows();
        for first in (0..width).step_by(steps) {
            self.launch_dense(name, group, batch, panel.dtype, |launch| {
                launch.counts([rows]).int(width).int(first).int(width.min(first + steps));
                build(launch.define("ITEM_ROWS", item_rows).operand(panel));
            });
        }
    }

    /// Adds a launch of a kernel whose work-items take whole columns of `matrices`, if there are any.
    /// `build` adds the arguments after the first two.
    fn over_columns(
        &mut self,
        name: &'static str,
        matrices: &Operand,
        columns: usize,
        build: impl FnOnce(&mut Builder),
    ) {
        let (group, span) =
            (self.traits.group(0).min(64), if self.traits.is_cpu() { 64 } else { 1 });
        let grid = [sizes(matrices)[0], columns.div_ceil(group * span)];
        if columns > 0 {
            self.launch_dense(name, group, grid[0] * grid[1], matrices.dtype, |launch| {
                build(launch.define("SPAN", span).shape(&grid).counts([columns]));
            });
        }
    }

    /// Adds a launch of so many `groups` of a kernel that stands on `lib/dense.cl`.
    fn launch_dense(
        &mut self,
        name: &'static str,
        group: usize,
        groups: usize,
        dtype: DType,
        build: impl FnOnce(&mut Builder),
    ) {
        self.launch(name, group, groups * group, |launch| {
            build(launch.define("DTYPE", dtype).define("PANEL", PANEL));
        });
    }

    fn item_rows(&self) -> usize {
        if self.traits.is_cpu() { 16 } else { 4 }
    }

    /// The work-group for a panel. Small ones come in large batches, so more of them should run at once.
    fn panel_group(&self, is_small: bool) -> usize {
        self.traits.group(32).min(if is_small { 32 } else { 256 })
    }

    /// The rounds of the longest step of `lu_panel.cl`.
    fn lu_rounds(&self, rows: usize, group: usize) -> usize {
        (rows.div_ceil(self.item_rows() * group) + PANEL.div_ceil(group)) * (PANEL + 2)
    }
}

fn panels(size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..size).step_by(PANEL).map(move |start| start..size.min(start + PANEL))
}

fn sizes(matrices: &Operand) -> [usize; 3] {
    std::array::from_fn(|axis| matrices.layout.shape[axis])
}

fn part(matrices: &Operand, rows: Range<usize>, columns: Range<usize>) -> Operand {
    let band = matrices.layout.narrow(1, rows.start, rows.len());
    viewed(matrices, band.narrow(2, columns.start, columns.len()))
}

fn transposed(matrices: &Operand) -> Operand {
    viewed(matrices, matrices.layout.transpose(1, 2))
}

impl Work for Factor {
    fn work(&self) -> u64 {
        work::described(self)
    }
}
