//! Fourier transforms whose length has only small factors: a launch for each, through memory.

use std::f64::consts::FRAC_PI_2;

use twinsor_core::op::{ComplexOperand, Fft, Operand};
use twinsor_core::{Number, Result};

use super::GROUP;
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::View;
use crate::{Plan, Target};

const FOURIER_PASS: Kernel = kernel!("fourier_pass": "fourier_pass");

const LARGEST_RADIX: usize = 8;

/// Plans an [`Fft`], unless its length has a larger factor or a lane cannot be bound.
pub fn fft(op: &Fft, target: &Target) -> Result<Option<Plan>> {
    if op.factors(LARGEST_RADIX).is_none() {
        return Ok(None);
    }
    let (mut radices, mut rest) = (Vec::new(), op.length);
    while rest > 1 || radices.is_empty() {
        let radix = (2..=LARGEST_RADIX).rfind(|&radix| rest.is_multiple_of(radix)).unwrap_or(1);
        radices.push(radix);
        rest /= radix;
    }

    let Operand { dtype, layout, .. } = &op.input.real;
    let (outer, inner) = (layout.shape[0], layout.shape[2]);
    let mut is_bound = true;
    let plan = Planner::run(target, |planner| {
        let mut scratch = || lanes(planner.scratch("", *dtype, &[outer, op.length, inner]));
        let between: Vec<_> = (1..radices.len().min(3)).map(|_| [scratch(), scratch()]).collect();
        let (input, output) = (parts(&op.input), parts(&op.output));
        let all = [&input[..], &output, between.as_flattened()].concat();
        let mut tiling = Tiling::new(&[outer, 1, inner]);
        tiling.bind(&all, 0..3, target);
        tiling.limit_work(0..3, 32 * op.length, target);
        is_bound = tiling.binds(&all, target);

        for piece in tiling.pieces().take_while(|_| is_bound) {
            let (mut from, mut given, mut span) = (&input, op.input.count(), 1);
            for (pass, &radix) in radices.iter().enumerate() {
                let (to, wanted, scale) = match span * radix == op.length {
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
                let points = piece.shape[0] * op.length * piece.shape[2];
                planner.launch(Draft {
                    constants: &[("RADIX", radix)],
                    arguments: &[
                        ("length", op.length),
                        ("span", span),
                        ("given", given),
                        ("wanted", wanted),
                        ("inverse", op.inverse.into()),
                    ],
                    scalars: &[unit(span * radix)?, unit(radix)?, scale],
                    groups: (points / radix).div_ceil(GROUP),
                    work: 32 * points,
                    ..Draft::new(FOURIER_PASS, *dtype, &piece.shape, &views)
                })?;
                (from, given, span) = (to, wanted, span * radix);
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
    view
}

fn parts(numbers: &ComplexOperand) -> [View; 2] {
    let real = lanes(View::read("", &numbers.real));
    let imaginary = numbers.imaginary.as_ref().map(|part| lanes(View::read("", part)));
    [real.clone(), imaginary.unwrap_or_else(|| real.absent("", real.dtype))]
}
