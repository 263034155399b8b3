//! The steps towards eigenvalues and singular values: the reductions to a band, and Jacobi's rotations.

use twinsor_core::dtype::byte_len;
use twinsor_core::op::{Factor, Operand};
use twinsor_core::{DType, Number, Result};

use super::{part, sizes, smallest_normal, transposed};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::view::{INPUTS, View};
use crate::{Plan, Target};

const BAND_REFLECTOR: Kernel =
    kernel!("band_reflector": "factor/band_reflector" "factor/band" "factor/reflector");
const BAND_UPDATE: Kernel = kernel!("band_update": "factor/band_update" "factor/band");
const JACOBI: Kernel = kernel!("jacobi": "factor/jacobi");

/// The columns that a group of `band_update.wgsl` takes.
const COLUMNS: usize = 8;
/// The most lines whose turns one plan has launches for.
const LARGEST_BAND: usize = 16_000;

/// Plans a reduction to tridiagonal form if `symmetric`, and to bidiagonal form if not, unless it cannot be bound.
pub fn band(
    op: &Factor,
    scales: &Operand,
    symmetric: bool,
    target: &Target,
) -> Result<Option<Plan>> {
    let ([batch, size, _], dtype) = (op.sizes(), op.input.dtype);
    let elements = batch * size * size.max(4);
    if size > LARGEST_BAND
        || elements + 3 > View::read("", &op.output).capacity(target)
        || 8 * elements > target.launch_work
    {
        return Ok(None);
    }
    let steps = |planner: &mut Planner<'_>| {
        let work = planner.temporary(dtype, &[batch, size, size]);
        let input = View::read(INPUTS[0], &transposed(&op.input));
        planner.copy(input.clone(), &work)?;
        if symmetric {
            // No turn writes above the diagonal.
            planner.copy(input, &op.output)?;
        }
        let vectors = planner.scratch("vectors", dtype, &[batch, 4, size]);
        let (turns, constants) = (scales.layout.shape[1], [("SYMMETRIC", symmetric.into())]);
        let scales = View::written("scales", scales).with_layout(|all| all.insert(1, 1, 0));
        let (mut rest, mut output) = (transposed(&work), op.result());
        for turn in 0..turns {
            let shape @ [_, rows, columns] = sizes(&rest);
            let views = [
                View::written("rest", &rest),
                vectors.clone(),
                scales.clone(),
                View::written("output", &output),
            ];
            planner.launch(Draft {
                constants: &constants,
                arguments: &[("turn", turn)],
                scalars: &[smallest_normal(dtype)],
                groups: batch,
                work: 16 * batch * rows,
                ..Draft::new(BAND_REFLECTOR, dtype, &shape, &views)
            })?;
            let blocks = (columns - 1).div_ceil(COLUMNS);
            if blocks > 0 {
                planner.launch(Draft {
                    constants: &constants,
                    arguments: &[("turn", turn), ("blocks", blocks)],
                    groups: batch * blocks,
                    ..Draft::new(BAND_UPDATE, dtype, &shape, &views[..3])
                })?;
            }
            [rest, output] = [rest, output].map(|matrices| match symmetric {
                true => part(&matrices, 1..rows, 1..columns),
                false => transposed(&part(&matrices, 0..rows, 1..columns)),
            });
        }
        Ok(())
    };
    Planner::run(target, steps).map(Some)
}

/// Plans Jacobi's rotations, unless they cannot be bound or workgroup memory cannot hold a matrix.
pub fn jacobi(op: &Factor, target: &Target) -> Result<Option<Plan>> {
    let ([batch, rows, _], dtype) = (op.sizes(), op.input.dtype);
    let size = rows.next_power_of_two().max(4);
    let room = target.workgroup_bytes.saturating_sub(64) / byte_len(dtype, size * (2 * size + 4));
    let views = [View::read("input", &op.input), View::written("output", &op.result())];
    if room == 0 || views.iter().any(|view| view.span().len() + 3 > view.capacity(target)) {
        return Ok(None);
    }
    let teams = (128 / size).min(1 << room.ilog2());
    let epsilon = if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let constants =
        [("GROUP", teams * size / 2), ("SIZE", size), ("MOST_SWEEPS", Factor::MOST_SWEEPS)];
    let work = 64 * rows.pow(3);
    let most = (target.launch_work / work).max(1);
    let launches = |planner: &mut Planner<'_>| {
        (0..batch).step_by(most).try_for_each(|first| {
            let count = most.min(batch - first);
            let own = views.clone().map(|view| view.with_layout(|all| all.narrow(0, first, count)));
            planner.launch(Draft {
                constants: &constants,
                arguments: &[("matrices", count)],
                scalars: &[Number::new(epsilon.into(), dtype)?],
                groups: count.div_ceil(teams),
                work: count * work,
                ..Draft::new(JACOBI, dtype, &[count, rows, rows], &own)
            })
        })
    };
    Planner::run(target, launches).map(Some)
}
