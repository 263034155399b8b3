//! Seeded random programs of views, elementwise ops, writes and reductions, on every device with
//! fusion on and off. Each must give exactly what a naive model gives, and so what the others do.
//! `rows` has programs of float reductions.
//!
//! Nearly every program is new kernels for a driver to compile, so few run on those by default.
//! `TWINSOR_TEST_PROGRAMS` sets how many, and `PROPTEST_RNG_SEED` picks others.

#[path = "../common/mod.rs"]
mod common;

mod model;
mod program;
mod rows;

use std::env;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestError, TestRunner};
use twinsor::{DType, Device};

use self::common::{Target, targets};
use self::program::{Choices, Program};

#[test]
fn on_the_reference() {
    check(&targets()[..1], 3000);
}

#[test]
fn on_every_device() {
    check(targets(), 8);
}

/// Has `test` pass for `usual_count` seeded `cases`, or fails with what it says of the smallest one.
fn run_cases<S: Strategy>(
    usual_count: u32,
    cases: S,
    test: impl Fn(S::Value) -> Result<(), String>,
) {
    let count = env::var("TWINSOR_TEST_PROGRAMS").map_or(usual_count, |text| text.parse().unwrap());
    let mut config = ProptestConfig::with_cases(count);
    config.failure_persistence = None;
    config.max_shrink_time = 30_000;
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let outcome =
        TestRunner::new(config).run(&cases, |case| test(case).map_err(TestCaseError::fail));
    if let Err(TestError::Fail(reason, _) | TestError::Abort(reason)) = outcome {
        panic!("{reason}");
    }
}

fn check(targets: &[Target], usual_count: u32) {
    let mut devices = Vec::new();
    for (target, fusion) in targets.iter().flat_map(|target| [(target, true), (target, false)]) {
        let device = target.builder().fusion(fusion).build().unwrap();
        devices.push((format!("{target} with fusion {fusion}"), device));
    }

    let programs = ([1..7usize, 1..20usize], vec(any::<Choices>(), 0..40));
    run_cases(usual_count, programs, |(sizes, steps)| {
        let program = Program::new(sizes, &steps);
        devices.iter().try_for_each(|(name, device)| {
            agrees(&program, device).map_err(|error| format!("on {name}: {error}\n{program}"))
        })
    });
    for (name, device) in devices {
        assert_eq!(device.stats().bytes_in_use, 0, "on {name}");
    }
}

fn agrees(program: &Program, device: &Device) -> Result<(), Box<dyn std::error::Error>> {
    for (number, (found, expected)) in
        program.run(device)?.iter().zip(&program.expected).enumerate()
    {
        let elements = found.to_device(&Device::cpu())?.to_dtype(DType::F64).to_vec::<f64>()?;
        let same = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan();
        if (found.dtype(), found.shape()) != (expected.dtype, &expected.shape)
            || !elements.iter().zip(&expected.elements).all(same)
        {
            return Err(format!("v{number} is {found:#?}\nbut should be {expected:?}").into());
        }
    }
    Ok(())
}
