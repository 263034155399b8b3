//! Matrices that are no larger than a panel, many to a group and in one launch.

use twinsor_core::Result;
use twinsor_core::op::{Factor, Method};

use super::PANEL;
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::View;
use crate::{Plan, Target};

const LU: Kernel = kernel!("lu_small": "factor/lu_small" "factor/small" "factor/common");
const CHOLESKY: Kernel =
    kernel!("cholesky_small": "factor/cholesky_small" "factor/small" "factor/common");
const SOLVE: Kernel = kernel!("solve_small": "factor/solve_small" "factor/common");

/// So many invocations, with a panel's row of f64 each, fill the workgroup memory that WebGPU promises.
const GROUP: usize = 64;
/// The tallest column that one invocation solves for. A taller one keeps most of a panel's invocations busy.
const HEIGHT: usize = PANEL / 2;

/// Plans an LU or Cholesky factorisation or a substitution, if its matrices are small.
pub(super) fn factor(op: &Factor, target: &Target) -> Result<Option<Plan>> {
    let [batch, rows, columns] = op.sizes();
    let team = rows.max(columns).next_power_of_two();
    let mut views = vec![View::read("input", &op.input), View::written("output", &op.result())];
    // With the invocations of each matrix.
    let (kernel, argument, each) = match &op.method {
        Method::Lu(order) if team <= PANEL => {
            views.push(View::written("order", order).with_layout(|all| all.insert(2, 1, 0)));
            (LU, ("team", team), team)
        }
        Method::Cholesky if team <= PANEL => (CHOLESKY, ("team", team), team),
        Method::Solve(triangle, unit) if rows <= HEIGHT => {
            views.push(View::read("lower", triangle));
            (SOLVE, ("unit", (*unit).into()), columns)
        }
        _ => return Ok(None),
    };
    let starts = Vec::from_iter(views.iter().map(|view| view.starts(1, &[batch])));
    let (mut tiling, cost) = (Tiling::new(&[batch]), each.saturating_mul(4 * rows * rows));
    tiling.bind(&starts, 0..1, target);
    tiling.limit_work(0..1, cost, target);
    if !tiling.binds(&starts, target) || cost > target.launch_work {
        return Ok(None);
    }
    let launches = |planner: &mut Planner<'_>| {
        tiling.pieces().try_for_each(|piece| {
            let (first, count) = (piece.start[0], piece.shape[0]);
            let cut = |view: &View| view.clone().with_layout(|all| all.narrow(0, first, count));
            let views = Vec::from_iter(views.iter().map(|view| cut(view).by_elements()));
            planner.launch(Draft {
                constants: &[("GROUP", GROUP), ("HEIGHT", HEIGHT)],
                arguments: &[argument],
                groups: (count * each).div_ceil(GROUP),
                work: count * cost,
                ..Draft::new(kernel, op.input.dtype, &[count, rows, columns], &views)
            })
        })
    };
    Planner::run(target, launches).map(Some)
}
