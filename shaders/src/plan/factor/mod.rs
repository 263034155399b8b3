//! Factorisations, a panel of columns at a time, with products that take each panel off what is left.
//!
//! What is left stands in a working copy, and what is finished in the output, so no launch reads a buffer that it
//! writes elsewhere. LU is right-looking. Cholesky and substitution halve their range instead, which makes their
//! products deep.

mod small;
mod spectrum;

use std::ops::Range;

use smallvec::smallvec;
use twinsor_core::expr::{Binary, Expr, Node, NodeRule};
use twinsor_core::op::{Factor, Fused, Input, Matmul, Method, Operand};
use twinsor_core::{DType, Layout, Number, Result};

use super::{Expression, GROUP, leaf};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::view::{Backing, INPUTS, OUTPUTS, View};
use crate::{Plan, Target};

const LU_PANEL: Kernel = kernel!("lu_panel": "factor/lu_panel" "factor/common");
const LU_ROWS: Kernel = kernel!("lu_rows": "factor/lu_rows" "factor/substitute" "factor/common");
const CHOLESKY_PANEL: Kernel = kernel!("cholesky_panel": "factor/cholesky_panel" "factor/common");
const SOLVE_PANEL: Kernel =
    kernel!("solve_panel": "factor/solve_panel" "factor/substitute" "factor/common");
const HOUSEHOLDER_PANEL: Kernel =
    kernel!("householder_panel": "factor/householder_panel" "factor/reflector");

const PANEL: usize = Factor::PANEL;
/// The columns that a group of `substitute.wgsl` takes.
const SIDES: usize = 2 * GROUP / PANEL;
/// Matrices of up to so many lines come in large batches, on which the core's composition of reflections keeps more
/// invocations busy.
const TINY: usize = 4;
/// The most rows that one group pivots within the budget for loops, and the most that it reflects in registers.
const TALLEST: [usize; 2] = [1 << 15, 1 << 12];

/// Plans a [`Factor`], unless it cannot be bound, has panels too tall for a group, or is of tiny matrices.
pub fn factor(op: &Factor, target: &Target) -> Result<Option<Plan>> {
    let ([batch, rows, columns], output) = (op.sizes(), op.result());
    if let Some(plan) = small::factor(op, target)? {
        return Ok(Some(plan));
    }
    let (other, tallest) = match &op.method {
        Method::Lu(order) => (order, TALLEST[0]),
        Method::Householder(scales) => (scales, TALLEST[1]),
        Method::Cholesky => (&op.input, usize::MAX),
        Method::Solve(triangle, _) => (triangle, usize::MAX),
        Method::Tridiagonal(scales) => return spectrum::band(op, scales, true, target),
        Method::Bidiagonal(scales) => return spectrum::band(op, scales, false, target),
        Method::Jacobi => return spectrum::jacobi(op, target),
    };
    let binds = |operand: &&Operand| {
        let view = View::read("", operand);
        view.span().len() + 3 * batch * columns <= view.capacity(target)
    };
    let is_tiny = rows.max(columns) <= TINY;
    let is_long = (batch * rows).saturating_mul(PANEL * PANEL) > target.launch_work;
    if rows > tallest || is_tiny || is_long || ![&output, other].iter().all(binds) {
        return Ok(None);
    }
    let steps = |planner: &mut Planner<'_>| {
        let in_place = matches!(op.method, Method::Householder(_));
        let work = if in_place {
            op.output.clone()
        } else {
            let padded =
                planner.temporary(output.dtype, &[batch, columns, rows.next_multiple_of(4)]);
            Operand { layout: padded.layout.narrow(2, 0, rows), ..padded }
        };
        planner.copy(View::read(INPUTS[0], &transposed(&op.input)), &work)?;
        let mut factoring = Factoring { planner, work: transposed(&work), output };
        match &op.method {
            Method::Lu(order) => factoring.lu(order),
            Method::Cholesky => factoring.cholesky(0..columns),
            Method::Householder(scales) => factoring.householder(scales),
            Method::Solve(triangle, unit) => factoring.solve(triangle, *unit, 0..rows),
            Method::Tridiagonal(_) | Method::Bidiagonal(_) | Method::Jacobi => Ok(()),
        }
    };
    Planner::run(target, steps).map(Some)
}

impl Planner<'_> {
    fn copy(&mut self, from: View, to: &Operand) -> Result<()> {
        let input = leaf(NodeRule::Input(0), from.dtype);
        self.map(Expression::plain(&input), smallvec![from, View::written(OUTPUTS[0], to)])
    }
}

/// A factorisation under way. Both operands are `[batch, rows, columns]`, with dense columns.
struct Factoring<'a, 'b> {
    planner: &'a mut Planner<'b>,
    work: Operand,
    output: Operand,
}

impl Factoring<'_, '_> {
    fn lu(&mut self, order: &Operand) -> Result<()> {
        let [batch, rows, columns] = sizes(&self.work);
        let positions = Layout::contiguous(&[rows]).insert(0, batch, 0);
        self.planner
            .copy(View::new(INPUTS[0], Backing::Positions, DType::I32, positions), order)?;
        let order = Operand { layout: order.layout.insert(2, 1, 0), ..*order };
        let swaps = self.planner.scratch("swaps", DType::U32, &[batch, rows.min(PANEL), 1]);

        let steps = rows.min(columns);
        for start in (0..steps).step_by(PANEL) {
            let (end, left) = (steps.min(start + PANEL), start..rows);
            let both = |this: &Self, columns: Range<usize>| {
                [("work", &this.work), ("output", &this.output)].map(|(name, all)| {
                    View::written(name, &part(all, left.clone(), columns.clone()))
                })
            };
            let order = View::written("order", &part(&order, left.clone(), 0..1));
            self.launch(
                LU_PANEL,
                &[&both(self, start..end)[..], &[order, swaps.clone()]].concat(),
                1,
                &[],
            )?;
            let below = part(&self.output, end..rows, start..end);
            if end < rows {
                let unchosen = transposed(&part(&self.work, end..rows, start..end));
                self.planner.copy(View::read(INPUTS[0], &unchosen), &transposed(&below))?;
            }
            let blocks = (columns - (end - start)).div_ceil(SIDES);
            let views = [&both(self, 0..columns)[..], &[swaps.reading("swaps")]].concat();
            self.launch(LU_ROWS, &views, blocks, &[("start", start), ("width", end - start)])?;
            self.subtract_product(
                [end..rows, end..columns],
                &below,
                &part(&self.output, start..end, end..columns),
            )?;
        }
        Ok(())
    }

    /// Finishes these `columns`, from which all earlier ones have been taken off.
    fn cholesky(&mut self, columns: Range<usize>) -> Result<()> {
        let size = sizes(&self.work)[1];
        let Some([first, second]) = halves(&columns) else {
            let views = self.finishing(columns.start..size, columns.clone());
            return self.launch(
                CHOLESKY_PANEL,
                &views,
                (size - columns.end).div_ceil(PANEL).max(1),
                &[],
            );
        };
        self.cholesky(first.clone())?;
        let below = part(&self.output, second.start..size, first.clone());
        let beside = transposed(&part(&self.output, second.clone(), first));
        self.subtract_product([second.start..size, second.clone()], &below, &beside)?;
        self.cholesky(second)
    }

    /// Finishes these `rows`, from which all earlier ones have been taken off.
    fn solve(&mut self, triangle: &Operand, unit: bool, rows: Range<usize>) -> Result<()> {
        let columns = 0..sizes(&self.work)[2];
        let Some([first, second]) = halves(&rows) else {
            let lower = View::read("lower", &part(triangle, rows.clone(), rows.clone()));
            let views = [&self.finishing(rows, columns.clone())[..], &[lower]].concat();
            return self.launch(
                SOLVE_PANEL,
                &views,
                columns.end.div_ceil(SIDES),
                &[("unit", unit.into())],
            );
        };
        self.solve(triangle, unit, first.clone())?;
        let found = part(&self.output, first.clone(), columns.clone());
        self.subtract_product(
            [second.clone(), columns],
            &part(triangle, second.clone(), first),
            &found,
        )?;
        self.solve(triangle, unit, second)
    }

    fn householder(&mut self, scales: &Operand) -> Result<()> {
        let ([batch, rows, _], dtype) = (sizes(&self.output), self.output.dtype);
        let scales = View::written("scales", scales).with_layout(|all| all.insert(1, 1, 0));
        let views = [View::written("output", &self.output), scales];
        self.planner.launch(Draft {
            constants: &[(
                "ITEM_ROWS",
                if rows <= GROUP { 1 } else { rows.div_ceil(GROUP).next_power_of_two().max(4) },
            )],
            scalars: &[smallest_normal(dtype)],
            groups: batch,
            work: batch * rows * PANEL * PANEL,
            ..Draft::new(HOUSEHOLDER_PANEL, dtype, &self.output.layout.shape, &views)
        })
    }

    /// The views of a kernel that reads this part of the working copy, and writes that of the output.
    fn finishing(&self, rows: Range<usize>, columns: Range<usize>) -> [View; 2] {
        let work = View::read("work", &part(&self.work, rows.clone(), columns.clone()));
        [work, View::written("output", &part(&self.output, rows, columns))]
    }

    /// Adds a launch over the shape of the first of `views`, with so many `blocks` for each matrix, if that is any.
    fn launch(
        &mut self,
        kernel: Kernel,
        views: &[View],
        blocks: usize,
        arguments: &[(&'static str, usize)],
    ) -> Result<()> {
        let [batch, rows, columns] = std::array::from_fn(|axis| views[0].layout.shape[axis]);
        if blocks == 0 {
            return Ok(());
        }
        // One group walks an LU panel, and waits for memory less often the larger it is.
        let target = self.planner.target;
        let is_tall = rows > 4 * GROUP
            && target.largest_group >= 32 * 32
            && target.workgroup_bytes >= 32 << 10;
        let fan = if is_tall { 32 } else { 16 };
        let constants = [("GROUP", fan * fan), ("FAN", fan)];
        self.planner.launch(Draft {
            constants: if kernel.name == LU_PANEL.name { &constants } else { &[] },
            arguments: &[arguments, &[("blocks", blocks)]].concat(),
            groups: batch * blocks,
            work: batch * rows.max(columns) * PANEL * PANEL,
            ..Draft::new(kernel, self.work.dtype, &views[0].layout.shape, views)
        })
    }

    /// Takes `left · right` off these rows and columns of the working copy. Products store along rows, so all is
    /// transposed.
    fn subtract_product(
        &mut self,
        [rows, columns]: [Range<usize>; 2],
        left: &Operand,
        right: &Operand,
    ) -> Result<()> {
        if rows.is_empty() || columns.is_empty() {
            return Ok(());
        }
        let (output, dtype) = (transposed(&part(&self.work, rows, columns)), self.work.dtype);
        let old = Input { slot: Some(output.slot), dtype, layout: output.layout.clone() };
        let rules = [NodeRule::Input(0), NodeRule::Product, NodeRule::Binary(Binary::Sub, [0, 1])];
        let expr =
            Expr { nodes: rules.map(|rule| Node { rule, dtype }).into(), roots: smallvec![2] };
        let epilogue = Fused { expr, inputs: vec![old], scalars: Vec::new(), sites: vec![None; 3] };
        let (lhs, rhs) = (transposed(right), transposed(left));
        self.planner.matmul(&Matmul { lhs, rhs, epilogue, output, extra_outputs: Vec::new() })
    }
}

/// `lines` cut near their middle at a whole number of panels, unless they are one panel.
fn halves(lines: &Range<usize>) -> Option<[Range<usize>; 2]> {
    let middle = lines.start + lines.len().div_ceil(2).next_multiple_of(PANEL);
    (lines.len() > PANEL).then_some([lines.start..middle, middle..lines.end])
}

fn smallest_normal(dtype: DType) -> Number {
    if dtype == DType::F32 {
        Number::F32(f32::MIN_POSITIVE)
    } else {
        Number::F64(f64::MIN_POSITIVE)
    }
}

fn sizes(matrices: &Operand) -> [usize; 3] {
    std::array::from_fn(|axis| matrices.layout.shape[axis])
}

fn part(matrices: &Operand, rows: Range<usize>, columns: Range<usize>) -> Operand {
    let band = matrices.layout.narrow(1, rows.start, rows.len());
    Operand { layout: band.narrow(2, columns.start, columns.len()), ..*matrices }
}

fn transposed(matrices: &Operand) -> Operand {
    Operand { layout: matrices.layout.transpose(1, 2), ..*matrices }
}
