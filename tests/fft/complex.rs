//! Complex arithmetic. It is made of elementwise ops, so but for extreme values the built-in CPU stands
//! for every device.

use std::f32::consts::{FRAC_PI_2, PI};

use twinsor::fft::Complex;
use twinsor::{DType, Device, Result, Tensor};

fn numbers<const N: usize>(pairs: [[f32; 2]; N]) -> Result<Complex> {
    Complex::from_interleaved(&Tensor::new(pairs, &Device::cpu())?)
}

#[track_caller]
fn assert_near(z: &Complex, expected: &[f32]) {
    let found = z.to_interleaved().unwrap().to_vec::<f32>().unwrap();
    assert_eq!(found.len(), expected.len());
    let is_near = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-6 * b.abs().max(1.0);
    assert!(found.iter().zip(expected).all(is_near), "{found:?}, not {expected:?}");
}

#[test]
fn the_operators_take_complex_numbers_tensors_and_numbers() -> Result<()> {
    let (z, w) = (numbers([[1.0, 2.0]])?, numbers([[3.0, -4.0], [0.0, 1.0]])?);
    assert_near(&(&z + &w), &[4.0, -2.0, 1.0, 3.0]);
    assert_near(&(&z - &w), &[-2.0, 6.0, 1.0, 1.0]);
    assert_near(&(&z * &w), &[11.0, 2.0, -2.0, 1.0]);
    assert_near(&(&z / &w), &[-0.2, 0.4, 2.0, -1.0]);
    assert_near(&(&z + w.real()), &[4.0, 2.0, 1.0, 2.0]);
    assert_near(&(&z * w.imag()), &[-4.0, -8.0, 1.0, 2.0]);
    assert_near(&-(&z / 2 - 1.0).conj(), &[0.5, 1.0]);
    assert_eq!((&z + w.real().to_dtype(DType::F64)).imag().dtype(), DType::F64);
    Ok(())
}

#[test]
fn neither_a_quotient_nor_a_magnitude_overflows_on_the_way() -> Result<()> {
    let z = numbers([[3e30, 4e30], [3e-30, 4e-30]])?;
    assert_near(&(&z / z.conj()), &[-0.28, 0.96, -0.28, 0.96]);
    assert_near(&(&z / z.abs()), &[0.6, 0.8, 0.6, 0.8]);
    Ok(())
}

#[test]
fn a_part_overflows_only_if_its_value_does() {
    const INF: f32 = f32::INFINITY;
    let assert_parts = |found: Tensor, expected: &[f32]| {
        let found = found.to_dtype(DType::F32).to_vec::<f32>().unwrap();
        let is_near = |(a, b): (&f32, &f32)| a == b || (a / b - 1.0).abs() < 1e-3;
        assert!(found.iter().zip(expected).all(is_near), "{found:?}, not {expected:?}");
    };
    crate::common::on_each_device(|device| {
        let on =
            |pairs: &[f32]| Complex::from_interleaved(&Tensor::from_slice(pairs, (.., 2), device)?);
        let powers = on(&[120.0, 0.0, 89.0, 0.75, 1e3, 0.0, INF, 0.0, 150.0, 1e-30, -INF, 2.0])?;
        assert_parts(
            powers.exp().to_interleaved()?,
            &[INF, 0.0, 3.285e38, 3.0603e38, INF, 0.0, INF, 0.0, INF, 1.3937e35, 0.0, 0.0],
        );
        let half = on(&[11.25, 0.75])?.map(|part| Ok(part.to_dtype(DType::F16)))?;
        assert_parts(half.exp().to_interleaved()?, &[56_252.0, 52_404.0]);
        let polar = Complex::polar(&Tensor::new(INF, device)?, &Tensor::new(0.0f32, device)?)?;
        assert_parts(polar.to_interleaved()?, &[INF, 0.0]);

        let above = on(&[3e38, 3e38, 3e38, -3e38, 1.0, -2.0, 1.0, 2.0, 1e-37, 2e-37])?;
        let below = on(&[2.0, 2.0, 3e38, 3e38, 0.0, 0.0, INF, 5.0, 0.0, 1e-37])?;
        assert_parts(
            (above / below).to_interleaved()?,
            &[1.5e38, 0.0, 0.0, -1.0, INF, -INF, 0.0, 0.0, 2.0, -1.0],
        );
        assert_parts(
            on(&[1.8e38, 2.4e38, 3e-37, 4e-37, INF, f32::NAN])?.abs(),
            &[3e38, 5e-37, INF],
        );
        Ok(())
    });
}

#[test]
fn angles_and_exponentials_agree() -> Result<()> {
    let z = numbers([[0.0, 2.0], [-3.0, 0.0]])?;
    assert_eq!(z.angle().to_vec::<f32>()?, [FRAC_PI_2, PI]);
    assert_near(&Complex::polar(&z.abs(), &z.angle())?, &[0.0, 2.0, -3.0, 0.0]);
    assert_near(&Complex::new(&z.abs().log(), &z.angle())?.exp(), &[0.0, 2.0, -3.0, 0.0]);
    Ok(())
}

#[test]
fn arithmetic_fuses_into_one_launch() -> Result<()> {
    let device = Device::builder("cpu").fusion(true).build()?;
    let z = numbers([[1.0, 2.0], [3.0, 4.0]])?.to_interleaved()?.to_device(&device)?;
    let z = Complex::from_interleaved(&z)?;
    let result = (&z * z.conj() + &z) / 2.0;
    Tensor::realize_all(&[result.real(), result.imag()])?;
    assert_eq!(device.stats().launches, 1);
    assert_near(&result, &[3.0, 1.0, 14.0, 2.0]);
    Ok(())
}

#[test]
fn a_failure_reaches_both_parts() -> Result<()> {
    let failed = (numbers([[0.0; 2]; 2])? + numbers([[0.0; 2]; 3])?.real()).conj();
    for part in [failed.real(), failed.imag()] {
        let error = part.check().unwrap_err().to_string();
        assert!(error.starts_with("add: the shapes [2] and [3] do not broadcast"), "{error}");
        assert!(error.contains("tests/fft/complex.rs"), "{error}");
    }
    let odd = Tensor::zeros([2, 3], DType::F32, &Device::cpu())?;
    assert!(Complex::from_interleaved(&odd).unwrap_err().to_string().contains("[.., 2]"));
    Ok(())
}
