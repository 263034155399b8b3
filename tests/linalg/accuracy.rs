//! Scaled residuals: across the edges of panels, on hard matrices, at full size and under the twin.

use twinsor::linalg::Basis;
use twinsor::{DType, Device, Result, Tensor};

use crate::common::{on_each_device, say, targets};
use crate::matrices::{
    definite, epsilon, from_fn, hard, hard_bands, identity, placed, random, transposed,
};
use crate::residuals::{self, GENERAL, LIMIT, REGULAR, Residual};

/// Asserts that each matrix of `a` passes, and gives the worst ratio.
#[track_caller]
fn check((name, residual): (&str, Residual), a: &Tensor) -> Result<f64> {
    let ratios = residual(a)?.to_vec::<f64>()?;
    let (dtype, shape, device) = (a.dtype(), a.shape(), a.device());
    assert!(
        ratios.iter().all(|&ratio| ratio < LIMIT),
        "{name} of {dtype} {shape:?} on {device}: {ratios:?}"
    );
    Ok(ratios.into_iter().fold(0.0, f64::max))
}

fn dtypes(device: &Device) -> impl Iterator<Item = DType> {
    [DType::F32, DType::F64].into_iter().filter(|dtype| device.info().dtypes.contains(dtype))
}

/// Checks every factorisation of a square of `size`, and lists the ratios.
fn check_square(batch: usize, size: usize, dtype: DType, device: &Device) -> Result<String> {
    let a = random([batch, size, size]);
    let definite = a.matmul(&transposed(&a))? + identity(size);
    let (a, definite) = (placed(&a, dtype, device), placed(&definite, dtype, device));
    let general = GENERAL.into_iter().chain(REGULAR).chain([("eigh", residuals::eigh as Residual)]);
    let others: [(_, Residual); 2] =
        [("cholesky", residuals::cholesky), ("solve_triangular", residuals::solve_triangular)];
    list(general.map(|residual| (residual, &a)).chain(others.map(|residual| (residual, &definite))))
}

/// The same for a batch of hard matrices. Those that are solved with are the regular ones.
fn check_hard(size: usize, dtype: DType, device: &Device) -> Result<String> {
    let (names, all): (Vec<_>, Vec<_>) = hard(size, dtype)?.into_iter().unzip();
    println!("the matrices are {names:?}");
    let nearly_singular = definite(size, 100.0 * epsilon(dtype))?;
    let regular = Tensor::stack(&[&nearly_singular, &all[0]], 0)?;
    let [all, regular, definite] =
        [Tensor::stack(&all, 0)?, regular, nearly_singular].map(|a| placed(&a, dtype, device));
    let general = GENERAL.into_iter().chain([("eigh", residuals::eigh as Residual)]);
    let solved = REGULAR.map(|residual| (residual, &regular));
    let factored = (("cholesky", residuals::cholesky as Residual), &definite);
    list(general.map(|residual| (residual, &all)).chain(solved).chain([factored]))
}

/// Runs the checks, or those that `TWINSOR_TEST_OPS` names, and lists their ratios.
fn list<'a>(checks: impl Iterator<Item = ((&'a str, Residual), &'a Tensor)>) -> Result<String> {
    let wanted = std::env::var("TWINSOR_TEST_OPS").ok();
    let is_wanted = |name| wanted.as_ref().is_none_or(|list| list.split(',').any(|op| op == name));
    let checks = checks.filter(|((name, _), _)| is_wanted(*name));
    let shown =
        checks.map(|(residual, a)| Ok(format!("{} {:.2}", residual.0, check(residual, a)?)));
    Ok(shown.collect::<Result<Vec<_>>>()?.join(", "))
}

#[test]
fn squares_of_several_panels() {
    on_each_device(|device| {
        check_square(2, 67, DType::F32, device)?;
        dtypes(device).skip(1).try_for_each(|dtype| check_square(1, 35, dtype, device).map(drop))
    });
}

#[test]
fn panels_of_several_work_groups() {
    let a = random([2, 291, 291]);
    let definite = &a + transposed(&a) + identity(291) * 60.0;
    on_each_device(|device| {
        let a = placed(&definite, DType::F32, device);
        check(("cholesky", residuals::cholesky), &a)?;
        check(("solve_triangular", residuals::solve_triangular), &a).map(drop)
    });
}

#[test]
fn hard_matrices() {
    on_each_device(|device| check_hard(35, DType::F32, device).map(drop));
}

/// The host's part is the same for every device, so the built-in one can try it at length.
#[test]
fn small_and_hard_matrices_of_every_size() -> Result<()> {
    for dtype in [DType::F32, DType::F64] {
        for size in 1..5 {
            check_square(200, size, dtype, &Device::cpu())?;
            check_hard(size, dtype, &Device::cpu())?;
        }
    }
    check_hard(66, DType::F64, &Device::cpu()).map(drop)
}

/// A batch of small matrices is rotated on the device, so each goes alone here. The largest have their vectors
/// multiplied out in two rounds.
#[test]
fn hard_matrices_are_divided_and_conquered() -> Result<()> {
    let spectral: [(_, Residual); 2] = [("eigh", residuals::eigh), ("svd", residuals::svd)];
    let sizes = (1..10).chain([21, 131]).map(|size| (size, DType::F64));
    for (size, dtype) in sizes.chain((1..10).map(|size| (size, DType::F32))) {
        for (name, a) in hard(size, dtype)?.into_iter().chain(hard_bands(size)) {
            let a = a.to_dtype(dtype);
            println!("{name} of {size}: {}", list(spectral.into_iter().map(|it| (it, &a)))?);
        }
    }
    Ok(())
}

#[test]
fn batches_of_small_matrices() {
    on_each_device(|device| {
        for size in [3, 8, 32] {
            println!("hard of {size}: {}", check_hard(size, DType::F32, device)?);
        }
        println!("{}", check_square(70, 7, DType::F32, device)?);
        dtypes(device).skip(1).try_for_each(|dtype| check_hard(4, dtype, device).map(drop))
    });
}

#[test]
fn tall_and_wide_matrices() {
    let complete: [(_, Residual); 2] = [
        ("complete qr", |a| residuals::qr_with(a, Basis::Complete)),
        ("complete svd", |a| residuals::svd_with(a, Basis::Complete)),
    ];
    on_each_device(|device| {
        for shape in [[2, 70, 35], [1, 3, 41]] {
            let a = placed(&random(shape), DType::F32, device);
            list(GENERAL.into_iter().chain(complete).map(|residual| (residual, &a)))?;
        }
        // More rows than a work-group takes at once, and on a CPU more steps than one launch takes.
        let a = placed(&random([1, 2101, 34]), DType::F32, device);
        check(("qr", residuals::qr), &a)?;
        // As many as a small GPU holds in registers.
        check(("qr", residuals::qr), &a.narrow(1, 0, 2047)?)?;
        let factors = twinsor::linalg::lu_factor(&a)?;
        let expected = twinsor::linalg::lu_factor(&a.to_device(&Device::cpu())?)?;
        assert_eq!(factors.order().to_vec::<i32>()?, expected.order().to_vec::<i32>()?);
        let error = factors.packed().to_device(&Device::cpu())? - expected.packed();
        assert!(error.abs().amax(..)?.to_scalar::<f32>()? < 1e-3);
        Ok(())
    });
}

/// Each work-group that shares such a panel measures its rows in a unit of its own.
#[test]
fn a_tall_panel_whose_rows_differ_in_size() {
    let size = |row: usize| [1e-25, 0.0, 1.0, 1e-42, 1e3][row / 1000];
    let a = random([4500, 5]) * from_fn([4500, 1], |row, _| size(row));
    let all = Tensor::stack(&[&a * 1e30, &a * 1e-33, a.ones_like().unwrap(), a], 0).unwrap();
    on_each_device(|device| {
        check(("qr", residuals::qr), &placed(&all, DType::F32, device)).map(drop)
    });
}

#[test]
fn a_twin_has_no_quarrel_with_hard_matrices() -> Result<()> {
    let has = |backend| targets().iter().any(|target| target.spec.starts_with(backend));
    if has("opencl") && has("wgpu") {
        let twin = Device::builder("opencl+wgpu").build()?;
        let all: Vec<_> = hard(35, DType::F32)?.into_iter().map(|(_, a)| a).collect();
        let all = placed(&Tensor::stack(&all, 0)?, DType::F32, &twin);
        list(GENERAL[..2].iter().map(|&residual| (residual, &all)))?;
        let refusal = twinsor::linalg::cholesky(&all).unwrap_err().to_string();
        assert!(refusal.contains("not positive definite"), "{refusal}");
        check(("eigh", residuals::eigh), &all)?;
        check(("svd", residuals::svd), &all)?;
        check_hard(5, DType::F32, &twin)?;
    }
    Ok(())
}

/// Prints the ratios that `check` gives on each device but the built-in one.
fn report(what: &str, dtype: DType, check: impl Fn(DType, &Device) -> Result<String>) {
    for target in &targets()[1..] {
        let device = target.open();
        if device.info().dtypes.contains(&dtype) {
            say(format!("{target}, {what} in {dtype}: {}", check(dtype, &device).unwrap()));
        }
    }
}

macro_rules! at_full_size {
    ($($name:ident: $what:literal, $dtype:ident, $check:expr;)*) => {$(
        #[test]
        #[ignore = "takes minutes on a CPU"]
        fn $name() {
            report($what, DType::$dtype, $check);
        }
    )*};
}

at_full_size! {
    large_in_f32: "1000 × 1000", F32, |dtype, device| check_square(1, 1000, dtype, device);
    large_in_f64: "1000 × 1000", F64, |dtype, device| check_square(1, 1000, dtype, device);
    large_and_hard_in_f32: "hard 200 × 200", F32, |dtype, device| check_hard(200, dtype, device);
    large_and_hard_in_f64: "hard 200 × 200", F64, |dtype, device| check_hard(200, dtype, device);
}
