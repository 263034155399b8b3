//! Softmax and normalisation, for rows that a group can hold in its registers.

use twinsor_core::op::{Normalize, Operand, Softmax};
use twinsor_core::{Number, Result};

use super::{GROUP, is_large};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::View;
use crate::{Plan, Target};

const SOFTMAX: Kernel = kernel!("softmax": "softmax" "register_row");
const NORMALIZE: Kernel = kernel!("normalize": "normalize" "register_row");

/// The vectors that an invocation can hold: few, or as many as leave room for other groups.
const IN_REGISTERS: [usize; 3] = [2, 4, 8];

/// Plans a [`Softmax`], unless its lanes are too long or are not rows.
pub fn softmax(op: &Softmax, target: &Target) -> Result<Option<Plan>> {
    if op.input.layout.shape[2] > 1 {
        return Ok(None);
    }
    let views = [View::read("input", &op.input), View::written("output", &op.output)]
        .map(|view| view.with_layout(|layout| layout.transpose(1, 2)));
    plan(SOFTMAX, &views, ("log", op.log), &[], target)
}

/// Plans a [`Normalize`], unless its rows are too long.
pub fn normalize(op: &Normalize, target: &Target) -> Result<Option<Plan>> {
    let input = View::read("input", &op.input);
    let rows = input.layout.shape[0];
    let optional = |name, operand: &Option<Operand>| match operand {
        Some(operand) => View::read(name, operand).with_layout(|row| row.insert(0, rows, 0)),
        None => input.absent(name, input.dtype),
    };
    let (weight, bias) = (optional("weight", &op.weight), optional("bias", &op.bias));
    let views = [input, weight, bias, View::written("output", &op.output)]
        .map(|view| view.with_layout(|layout| layout.insert(1, 1, 0)));
    plan(NORMALIZE, &views, ("centre", op.centre), &[op.eps], target)
}

/// `views` are `[rows, 1, length]`, and the first is the input.
fn plan(
    kernel: Kernel,
    views: &[View],
    (switch, on): (&'static str, bool),
    scalars: &[Number],
    target: &Target,
) -> Result<Option<Plan>> {
    let View { layout, dtype, .. } = &views[0];
    let vectors = layout.shape[2].div_ceil(4);
    let Some(registers) = IN_REGISTERS.into_iter().find(|registers| vectors <= registers * GROUP)
    else {
        return Ok(None);
    };
    let team = vectors.div_ceil(registers).next_power_of_two();

    let mut tiling = Tiling::new(&layout.shape);
    tiling.bind(views, 0..1, target);
    if !tiling.binds(views, target) {
        return Ok(None);
    }
    tiling.limit_work(0..1, 16 * layout.shape[2], target);
    let launches = |planner: &mut Planner<'_>| {
        tiling.pieces().try_for_each(|piece| {
            planner.launch(Draft {
                constants: &[("IN_REGISTERS", registers)],
                arguments: &[("team", team), (switch, on.into())],
                scalars,
                knows_alignment: is_large(&piece.shape) || vectors > GROUP,
                stores_vectors: vectors > GROUP,
                groups: piece.shape[0].div_ceil(GROUP / team),
                ..Draft::new(kernel, *dtype, &piece.shape, &piece.of(views))
            })
        })
    };
    Planner::run(target, launches).map(Some)
}
