//! Products with few rows, few columns or tiny matrices.

use twinsor_core::Layout;
use twinsor_core::op::{Matmul, Operand};

use super::{Epilogue, Sizes, factors, in_blocks, sum_dtype};
use crate::plan::{Plan, moves_as_vectors, viewed};

impl Plan {
    pub(super) fn matmul_dots(&mut self, op: &Matmul) {
        let Sizes { batches, rows, columns, depth } = Sizes::of(op);
        if rows > columns {
            return self.matmul_dots(&transposed(op));
        }
        // The right factor is now the large one, and runs follow its memory.
        let depth_axis = op.rhs.layout.rank() - 2;
        let distance = |axis: usize| op.rhs.layout.strides[axis].unsigned_abs();
        let across = columns > 1 && (depth < 4 || distance(depth_axis + 1) < distance(depth_axis));
        let lanes = if across { self.traits.lanes_across(columns) } else { self.traits.lanes() };
        let dense = match across {
            true => moves_as_vectors(&op.rhs.layout, depth_axis + 1, lanes),
            false => {
                moves_as_vectors(&op.rhs.layout, depth_axis, lanes)
                    && moves_as_vectors(&op.lhs.layout, depth_axis + 1, lanes)
            }
        };

        let (width, advance) = if across { (lanes, 1) } else { (1, lanes) };
        let sum = sum_dtype(op);
        let group = self.traits.group(width * sum.bits() / 8);
        let jobs = batches * rows * columns.div_ceil(width);
        let (team, steps) = self.share(jobs, depth.div_ceil(advance), across, group, 1);
        let mut span = steps * advance;
        if self.traits.is_cpu() && across && batches > 1 && columns >= 16 {
            // This is how attention mixes the values in a cache. Were it split only once that has
            // grown, `sum_parts` would be compiled in the middle of a text.
            span = span.min(depth.div_ceil(2));
        }
        self.in_parts(Epilogue::of(op), sum, depth.div_ceil(span), |plan, epilogue| {
            let grid = in_blocks(epilogue, 1, width);
            let jobs = grid.iter().product();
            plan.launch("matmul_dots", group, team.items(jobs), |launch| {
                launch.define("LANES", lanes).define("ACROSS", across).define("DENSE", dense);
                launch.shape(&grid).counts([columns, depth, span, jobs]).team(team);
                factors(launch, op, span);
                epilogue.pass_to(launch);
            });
        });
    }
}

/// The same op, as the product of the transposed factors in the other order.
fn transposed(op: &Matmul) -> Matmul {
    let turn = |layout: &Layout| layout.transpose(layout.rank() - 2, layout.rank() - 1);
    let turned = |operand: &Operand| viewed(operand, turn(&operand.layout));
    let mut epilogue = op.epilogue.clone();
    epilogue.inputs.iter_mut().for_each(|input| input.layout = turn(&input.layout));
    let (output, extra_outputs) =
        (turned(&op.output), op.extra_outputs.iter().map(turned).collect());
    Matmul { lhs: turned(&op.rhs), rhs: turned(&op.lhs), epilogue, output, extra_outputs }
}
