//! Fourier transforms whose length has only small factors, in workgroup memory. One that is too long for that is
//! factored into a few passes through global memory.

use std::f64::consts::FRAC_PI_2;

use twinsor_core::dtype::byte_len;
use twinsor_core::op::{ComplexOperand, Fft, Operand};
use twinsor_core::{Number, Result};

use super::GROUP;
use super::tiles::Constants;
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::View;
use crate::{Plan, Target};

const FOURIER_PASS: Kernel = kernel!(
    "fourier_pass": "fourier/pass";
    each RADIX in &["16u", "8u", "4u", "2u", "3u", "5u", "7u"] => "fourier/stage";
    each RADIX in &["16u", "8u", "4u", "2u"] => "fourier/even_butterfly";
    each RADIX in &["3u", "5u", "7u"] => "fourier/odd_butterfly"
);

/// Each radix with its constant, in the order that the kernel takes them.
const RADICES: [(usize, &str); 7] = [
    (16, "TURNS_16u"),
    (8, "TURNS_8u"),
    (4, "TURNS_4u"),
    (2, "TURNS_2u"),
    (3, "TURNS_3u"),
    (5, "TURNS_5u"),
    (7, "TURNS_7u"),
];

/// The points that an invocation holds.
const HELD: usize = 16;
/// The transforms that a group should take side by side where their points lie apart, to use a memory sector whole.
const SIDE_BY_SIDE: usize = 8;

/// The fewest numbers of at most `most` whose product is that of `factors`, and which are about equal.
fn grouped(factors: &[usize], most: usize) -> Vec<usize> {
    let into = |count| {
        let mut products = vec![1; count];
        for factor in factors.iter().rev() {
            products.iter_mut().min().into_iter().for_each(|least| *least *= factor);
        }
        products
    };
    (1..)
        .map(into)
        .find(|products| products.iter().all(|&product| product <= most))
        .unwrap_or_default()
}

/// The constants for the stages of a transform of so many `points`.
fn stages(mut points: usize) -> Constants {
    let turns = |(radix, name): (usize, &'static str)| {
        let is_used = points.is_multiple_of(radix);
        while points.is_multiple_of(radix) {
            points /= radix;
        }
        (name, if is_used { HELD.div_ceil(radix) } else { 0 })
    };
    RADICES.into_iter().map(turns).collect()
}

/// Plans an [`Fft`], unless its length has a factor above 7 or a lane cannot be bound.
pub fn fft(op: &Fft, target: &Target) -> Result<Option<Plan>> {
    let Some(factors) = op.factors(7) else { return Ok(None) };
    let Operand { dtype, layout, .. } = &op.input.real;
    let largest_group = GROUP.min(1 << (target.workgroup_bytes / byte_len(*dtype, 2 * 18)).ilog2());
    let most = HELD * largest_group;
    let halves =
        op.input.imaginary.is_none() && op.length.is_multiple_of(2) && op.length <= 2 * most;
    let length = if halves { op.length / 2 } else { op.length };
    let passes = if length <= most { vec![length] } else { grouped(&factors, most / SIDE_BY_SIDE) };

    let (outer, inner) = (layout.shape[0], layout.shape[2]);
    let mut is_bound = true;
    let plan = Planner::run(target, |planner| {
        let mut scratch = || lanes(planner.scratch("", *dtype, &[outer, op.length, inner]));
        let between: Vec<_> = (1..passes.len().min(3)).map(|_| [scratch(), scratch()]).collect();
        let (input, output) = (parts(&op.input), parts(&op.output));
        let all = [&input[..], &output, between.as_flattened()].concat();
        let mut tiling = Tiling::new(&[outer, 1, inner]);
        tiling.bind(&all, 0..3, target);
        tiling.limit_work(0..3, 32 * op.length, target);
        is_bound = tiling.binds(&all, target);

        for piece in tiling.pieces().take_while(|_| is_bound) {
            let (mut from, mut given, mut span) = (&input, op.input.count(), 1);
            for (pass, &points) in passes.iter().enumerate() {
                let (to, wanted, scale) = match span * points == length {
                    true => (&output, op.output.count(), op.scale),
                    false => (&between[pass % 2], op.length, Number::new(1.0.into(), *dtype)?),
                };
                let views = piece.of(&[
                    from[0].reading("real"),
                    from[1].reading("imaginary"),
                    to[0].writing("new_real"),
                    to[1].writing("new_imaginary"),
                ]);
                let unit = |steps: usize| Number::new((FRAC_PI_2 / steps as f64).into(), *dtype);
                let transforms = piece.shape[0] * piece.shape[2] * (length / points);
                let team = points.div_ceil(HELD).next_power_of_two();
                let teams = if inner > 1 || passes.len() > 1 { SIDE_BY_SIDE } else { 1 };
                let group = (team * teams).max(64).min(largest_group);
                let mut constants = stages(points);
                let is_known = usize::from(
                    points.is_power_of_two() && transforms * points >= 16 * target.invocations,
                );
                constants.extend([
                    ("POINTS", is_known * points),
                    ("TEAM", is_known * team),
                    ("GROUP", group),
                    ("HALVES", halves.into()),
                    ("TWO_SIDED", (halves && wanted > length + 1).into()),
                    ("TWIDDLES", (span > 1).into()),
                ]);
                planner.launch(Draft {
                    constants: &constants,
                    arguments: &[
                        ("length", length),
                        ("points", points),
                        ("span", span),
                        ("team", team),
                        ("given", given),
                        ("wanted", wanted),
                        ("inverse", op.inverse.into()),
                    ],
                    scalars: &[unit(span * points * (op.length / length))?, unit(points)?, scale],
                    groups: transforms.div_ceil(group / team),
                    work: 32 * transforms * points,
                    ..Draft::new(FOURIER_PASS, *dtype, &piece.shape, &views)
                })?;
                (from, given, span) = (to, wanted, span * points);
            }
        }
        Ok(())
    })?;
    Ok(is_bound.then_some(plan))
}

/// The start of each lane, from which the kernel goes on by itself.
fn lanes(mut view: View) -> View {
    view.reach = (view.layout.shape[1] - 1) as isize * view.layout.strides[1];
    view.layout.shape[1] = 1;
    view.by_elements()
}

fn parts(numbers: &ComplexOperand) -> [View; 2] {
    let real = lanes(View::read("", &numbers.real));
    let imaginary = numbers.imaginary.as_ref().map(|part| lanes(View::read("", part)));
    [real.clone(), imaginary.unwrap_or_else(|| real.absent("", real.dtype))]
}
