//! Products of a few rows with the rows of a matrix, whose weights may be quantized.

use twinsor_core::dtype::widened;
use twinsor_core::op::{Fold, Matmul, Operand};
use twinsor_core::{DType, Result};

use super::matmul::MOST_K;
use super::{Expression, GROUP};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::{View, Views, insert_axis};

/// The kernel for a kind of weights, and what that needs.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub kernel: Kernel,
    /// The weights that an invocation takes at a time.
    pub span: usize,
    /// Roughly, the operations for each.
    pub cost: usize,
    pub constants: &'a [(&'static str, usize)],
    pub arguments: &'a [(&'static str, usize)],
}

const PLAIN: Reader<'_> = Reader {
    kernel: kernel!("matmul_dots": "row_dots" "plain_rows" "teams" "team_fold"),
    span: 8,
    cost: 1,
    constants: &[],
    arguments: &[],
};

impl Planner<'_> {
    /// Adds a product that is a linear layer over a few rows, and says whether it is one.
    pub(super) fn thin_linear(&mut self, op: &Matmul) -> Result<bool> {
        let (shape, batches) = (&op.output.layout.shape, op.output.layout.rank() - 2);
        let matrix = |operand: &Operand| Operand {
            layout: (0..batches).fold(operand.layout.clone(), |it, _| it.select(0, 0)),
            ..*operand
        };
        let (input, mut weight) = (matrix(&op.lhs), matrix(&op.rhs));
        weight.layout = weight.layout.transpose(0, 1);
        let (k, is_dense) =
            (op.terms(), |operand: &Operand| View::read("", operand).is_aligned(1, 4));
        let suits = shape[..batches].iter().all(|&size| size == 1)
            && shape[batches] <= 8
            && shape[batches + 1] >= GROUP
            && (GROUP..=MOST_K).contains(&k)
            && k.is_multiple_of(PLAIN.span)
            && [&input, &weight]
                .into_iter()
                .all(|it| widened(it.dtype) == DType::F32 && is_dense(it));
        if suits {
            let flat = |view: View| {
                view.with_layout(|all| (0..batches).fold(all.clone(), |it, _| it.select(0, 0)))
            };
            let results = View::around(&op.epilogue, op.outputs()).into_iter().map(flat).collect();
            self.row_dots(PLAIN, [&input, &weight], Expression::of(&op.epilogue), results)?;
        }
        Ok(suits)
    }

    /// `views` are those of the epilogue, over `[rows, columns]`.
    pub(super) fn row_dots(
        &mut self,
        reader: Reader<'_>,
        [input, weight]: [&Operand; 2],
        epilogue: Expression<'_>,
        mut views: Views,
    ) -> Result<()> {
        let ([rows, k], columns) =
            ([0, 1].map(|axis| input.layout.shape[axis]), weight.layout.shape[0]);
        let (target, spans) = (self.target, k / reader.span);
        views.push(row_starts("input", input, 1, columns));
        views.push(row_starts("weight", weight, 0, rows));
        insert_axis(&mut views, 0, 1);
        let mut tiling = Tiling::new(&[1, rows, columns]);
        tiling.bind(&views, 1..3, target);
        tiling.limit_work(1..3, k * reader.cost, target);

        let team_rows = rows.next_power_of_two().min(if target.many_registers { 4 } else { 2 });
        let own = [("ROWS", team_rows), ("KEEPS_COLUMNS", 0)];
        tiling.pieces().try_for_each(|piece| {
            let tasks = piece.shape[1].div_ceil(team_rows) * piece.shape[2].div_ceil(4);
            // The members of a subgroup read neighbouring memory.
            let wanted = target.invocations.div_ceil(tasks).max(target.dialect.subgroup).min(spans);
            let team = wanted.max(k.div_ceil(MOST_K)).next_power_of_two().min(GROUP);
            let sharing = [
                ("tasks", tasks),
                ("team", team),
                ("steps", spans.div_ceil(team)),
                ("terms", spans),
            ];
            self.launch(Draft {
                fold: Some(Fold::Sum),
                constants: &[reader.constants, &own].concat(),
                arguments: &[reader.arguments, &sharing].concat(),
                expr: Some(epilogue.expr),
                scalars: epilogue.scalars,
                groups: tasks.div_ceil(GROUP / team),
                work: piece.shape[1] * piece.shape[2] * (k * reader.cost + epilogue.cost()),
                ..Draft::new(reader.kernel, DType::F32, &piece.shape, &piece.of(&views))
            })
        })
    }
}

/// The first element of each row of a matrix, repeated `size` times along a new `axis`. It reaches the whole row.
pub(super) fn row_starts(name: &'static str, matrix: &Operand, axis: usize, size: usize) -> View {
    let view = View { reach: matrix.layout.shape[1] as isize - 1, ..View::read(name, matrix) };
    view.with_layout(|rows| rows.select(1, 0).insert(axis, size, 0))
}
