//! Factorisations, in place in the output, a panel of columns at a time.
//!
//! One work-group takes each matrix's panel, since every step waits for the one before. The whole
//! device then takes the panel's product off what is left. So the launches depend on the size of the
//! matrices, never on their number, and nothing is read back.

mod reflections;
mod small;

use std::ops::Range;

use smallvec::smallvec;
use twinsor_core::dtype::byte_len;
use twinsor_core::expr::{Binary, Expr, Node, NodeRule};
use twinsor_core::op::{Factor, Fused, Input, Map, Matmul, Method, Operand};
use twinsor_core::{DType, Layout};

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
                false,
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
        let group = self.traits.group(0).min(if size <= PANEL { PANEL } else { 4 * PANEL });
        // In one launch, a panel's square is finished aside, since all of its work-groups read it. The last has only one.
        let count =
            if group > PANEL || group >= size.max(PANEL) { Some((size - 1) / PANEL) } else { None };
        let aside = count
            .filter(|&count| count > 0)
            .map(|count| self.temporary(&[batch, count, PANEL, PANEL], work.dtype));
        for own in panels(size) {
            let (corner, rest) = (part(work, own.clone(), own.clone()), own.end..size);
            let below = part(work, rest.clone(), own.clone());
            if count.is_some() {
                let target = aside.as_ref().filter(|_| !rest.is_empty()).map_or(corner, |aside| {
                    transposed(&viewed(aside, aside.layout.select(1, own.start / PANEL)))
                });
                self.cholesky_panel(&part(work, own.start..size, own), &target, group);
            } else {
                self.launch_dense(
                    "cholesky_block",
                    self.panel_group(true),
                    batch,
                    work.dtype,
                    |launch| {
                        launch.int(own.len()).operand(&corner);
                    },
                );
                self.solve_block(&corner, &transposed(&below), false);
            }
            self.subtract_product(
                &part(work, rest.clone(), rest),
                [&below, &transposed(&below)],
                true,
            );
        }
        if let Some(aside) = aside {
            let strides = [size * size, PANEL * (size + 1), size, 1].map(|it| it as isize);
            let corners = Layout { strides: strides[..].into(), ..aside.layout.clone() };
            self.copy(&aside, &viewed(work, corners));
        }
    }

    fn cholesky_panel(&mut self, panel: &Operand, corner: &Operand, group: usize) {
        let [batch, height, width] = sizes(panel);
        let groups = if height > PANEL { (height - PANEL).div_ceil(group - PANEL) } else { 1 };
        self.launch_dense("cholesky_panel", group, batch * groups, panel.dtype, |launch| {
            launch
                .shape(&[batch, groups])
                .counts([height])
                .int(width)
                .operand(panel)
                .operand(corner);
        });
    }

    fn solve(&mut self, triangle: &Operand, work: &Operand, unit: bool) {
        let [_, rows, columns] = sizes(work);
        for own in panels(rows) {
            let (found, rest) = (part(work, own.clone(), 0..columns), own.end..rows);
            self.solve_block(&part(triangle, own.clone(), own.clone()), &found, unit);
            let below = part(triangle, rest.clone(), own);
            self.subtract_product(&part(work, rest, 0..columns), [&below, &found], false);
        }
    }

    fn solve_block(&mut self, triangle: &Operand, sides: &Operand, unit: bool) {
        let [_, size, columns] = sizes(sides);
        self.over_columns("solve_block", sides, columns, |launch| {
            launch.int(size).int(unit).operand(triangle).operand(sides);
        });
    }

    /// Takes a product off `target`. If `lower`, what stands above the diagonal does not matter.
    fn subtract_product(&mut self, target: &Operand, [left, right]: [&Operand; 2], lower: bool) {
        const TILE: usize = 64;
        const GROUP: usize = 256;
        let ([batch, rows, columns], dtype) = (sizes(target), target.dtype);
        if rows == 0 || columns == 0 {
            return;
        }
        if self.traits.group(byte_len(dtype, 2 * PANEL * (TILE + 4)) / GROUP) == GROUP {
            let grid = [batch, columns.div_ceil(TILE), rows.div_ceil(TILE)];
            return self.launch_dense(
                "subtract_product",
                GROUP,
                grid.iter().product(),
                dtype,
                |launch| {
                    launch.shape(&grid).counts([rows, columns]).int(sizes(left)[2]).int(lower);
                    launch.operand(left).operand(&transposed(right)).operand(target);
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
