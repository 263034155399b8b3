//! Random programs of float reductions and the maps between them. Their sums may round in any order,
//! so they are compared with fusion off, and run under the twin. No step magnifies an error much.

use proptest::collection::vec;
use proptest::prelude::*;
use twinsor::{DType, Device, Keep, Result, Tensor};

use crate::common::targets;
use crate::run_cases;

const VARIABLES: usize = 3;
const AXES: [&[isize]; 6] = [&[2], &[2], &[0], &[1], &[1, 2], &[0, 2]];

/// What is done, to which two variables, along which axes, and which variable takes the result.
type Step = [usize; 5];

fn run(shape: [usize; 3], steps: &[Step], device: &Device) -> Result<Vec<Tensor>> {
    let input = |phase: usize| {
        let elements = (0..shape.iter().product()).map(|i: usize| ((i * 3 + phase) as f32).sin());
        Tensor::from_slice(&Vec::from_iter(elements), shape, device)
    };
    let mut variables = (0..VARIABLES).map(input).collect::<Result<Vec<_>>>()?;
    for &[kind, a, b, axes, target] in steps {
        let (x, y) = (&variables[a % VARIABLES], &variables[b % VARIABLES]);
        let axes = Keep(AXES[axes % AXES.len()]);
        variables[target % VARIABLES] = match kind % 10 {
            0 => x - y.mean(axes)?,
            1 => x * (y.square().mean(axes)? + 1).rsqrt(),
            2 => {
                let weights = (x - x.amax(axes)?).exp();
                &weights / weights.sum(axes)? + y * 0.5
            }
            3 => (x * y).mean(axes)? - y.amin(axes)? * 0.5,
            4 => x.var(axes, 0)?.tanh(),
            5 => x.logsumexp(axes)? * 0.25,
            6 => (x + y).tanh(),
            7 => x.flip(b as isize % 3)?,
            8 => x.transpose(0, 2)?.contiguous()?.transpose(0, 2)?,
            _ => Tensor::realize_all(&[x, y]).map(|()| y.clone())?,
        };
    }
    Ok(variables)
}

fn check(devices: &[(String, Device)], usual_count: u32) {
    let apart = targets()[0].builder().fusion(false).build().unwrap();
    let programs =
        ([1..6usize, 1..9usize, 1..70usize], vec(prop::array::uniform5(0..30usize), 1..9));
    run_cases(usual_count, programs, |(shape, steps)| {
        let on_host = |device| -> Result<Vec<Vec<f64>>> {
            let read = |x: &Tensor| x.to_device(&Device::cpu())?.to_dtype(DType::F64).to_vec();
            run(shape, &steps, device)?.iter().map(read).collect()
        };
        let expected = on_host(&apart).unwrap().concat();
        devices.iter().try_for_each(|(name, device)| {
            let found = on_host(device).map_err(|error| format!("on {name}: {error}"))?.concat();
            let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= 2e-5 * b.abs().max(1.0);
            let agrees = found.len() == expected.len() && found.iter().zip(&expected).all(is_near);
            agrees.then_some(()).ok_or_else(|| format!("on {name}: {shape:?}, {steps:?}"))
        })
    });
}

#[test]
fn on_the_reference() {
    check(&[("cpu".into(), targets()[0].open())], 1500);
}

/// Each device is checked against the next one, op by op, and so the last against the reference.
#[test]
fn on_every_device_under_the_twin() {
    let twins =
        targets().iter().zip(targets().iter().cycle().skip(1)).skip(1).map(|(first, second)| {
            let spec = format!("{}+{}", first.spec, second.spec);
            let twin =
                Device::builder(&spec).kernels(first.kernels).fusion(true).poison(true).build();
            (format!("{first}+{}", second.spec), twin.unwrap())
        });
    check(&Vec::from_iter(twins), 6);
}
