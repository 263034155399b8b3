//! The methods on real drivers.

use twinsor::sparse::{
    Amg, AmgOptions, BlockJacobi, EigenOptions, Ic0, Ilu0, Jacobi, Which, lanczos, lobpcg, lsqr,
    power_iteration,
};

use super::eigen::assert_pairs;
use super::*;

/// Each method on a small system, against arithmetic on the host.
fn every_method(dtype: DType, device: &Device) -> Result<()> {
    let tolerance = if dtype == DType::F32 { 1e-4 } else { 1e-9 };
    let b = scattered(49, dtype, device)?;
    let (symmetric, general) = (Triplets::grid(7, 0.0), Triplets::grid(7, 0.5));
    let (a, windy) = (symmetric.on(dtype, device)?, general.on(dtype, device)?);
    let (ic, ilu) = (Ic0::new(&a)?, Ilu0::new(&windy)?);
    let options = |inverse| SolveOptions::default().tolerance(tolerance).preconditioner(inverse);
    assert!(symmetric.residual(&cg(&a, &b, options(&ic))?.x, &b) < 1.1 * tolerance);
    assert!(general.residual(&bicgstab(&windy, &b, options(&ilu))?.x, &b) < 1.1 * tolerance);
    assert!(
        general.residual(&gmres(&windy, &b, options(&ilu).restart(4))?.x, &b) < 1.1 * tolerance
    );

    let spread = Triplets::diagonal((0..49).map(|i| 0.5f64.powi(i)));
    let (a, options) = (spread.on(dtype, device)?, || EigenOptions::default().tolerance(tolerance));
    let pairs = lanczos(&a, &b, 2, Which::Largest, options().basis(6))?;
    assert_pairs(&spread, &pairs, &[1.0, 0.5], 2.0 * tolerance);
    assert_pairs(&spread, &power_iteration(&a, &b, options())?, &[1.0], 2.0 * tolerance);

    // The steps after the first divide 0 by 0.
    let (double, b) =
        (Triplets::diagonal([2.0; 49]).on(dtype, device)?, scattered(49, dtype, device)?);
    for (name, solve) in SOLVERS {
        assert_eq!(solve(&double, &b, SolveOptions::default())?.iterations, 1, "{name}");
    }
    Ok(())
}

/// Multigrid, and the methods with recurrences of their own.
fn further_methods(device: &Device) -> Result<()> {
    let (matrix, b) = (Triplets::grid(12, 0.0), scattered(144, DType::F32, device)?);
    let a = matrix.on(DType::F32, device)?;
    let (amg, blocks) = (Amg::new(&a, AmgOptions::default())?, BlockJacobi::new(&a, 5)?);
    let options = || SolveOptions::default().tolerance(1e-4);
    let by_multigrid = cg(&a, &b, options().preconditioner(&amg))?;
    assert!(by_multigrid.iterations <= 6);
    for solution in
        [by_multigrid, minres(&a, &b, options().preconditioner(&blocks))?, lsqr(&a, &b, options())?]
    {
        assert!(matrix.residual(&solution.x, &b) < 2e-3);
    }
    let pairs = lobpcg(
        &a,
        &b.unsqueeze(1)?,
        Which::Smallest,
        Some(&amg),
        EigenOptions::default().tolerance(1e-3),
    )?;
    assert_pairs(&matrix, &pairs, &[8.0 * (std::f64::consts::PI / 26.0).sin().powi(2)], 2e-3);
    Ok(())
}

#[test]
#[ignore = "it builds some 300 kernels, of ops that have records"]
fn further_methods_run_on_every_device_and_under_a_twin() -> Result<()> {
    common::on_each_device(further_methods);
    further_methods(&twin()?)
}

/// A twin of the first and the last device that is tested, after the built-in CPU.
fn twin() -> Result<Device> {
    let targets = common::targets();
    let [first, last] = [1.min(targets.len() - 1), targets.len() - 1].map(|at| &targets[at].spec);
    Device::builder(&format!("{first}+{last}")).build()
}

#[test]
fn every_method_runs_under_a_twin() -> Result<()> {
    every_method(DType::F32, &twin()?)
}

#[test]
#[ignore = "it builds some 200 kernels, which only repeat those of f32 under the twin"]
fn every_method_runs_on_every_device_in_both_dtypes() -> Result<()> {
    let both = |device: &Device| {
        let mut dtypes =
            [DType::F32, DType::F64].into_iter().filter(|&dtype| device.supports(dtype));
        dtypes.try_for_each(|dtype| every_method(dtype, device))
    };
    common::on_each_device(both);
    both(&twin()?)
}

#[test]
fn cg_takes_few_launches_reads_seldom_and_repeats_its_bits() {
    let matrix = Triplets::grid(40, 0.0);
    common::on_each_device(|device| {
        let (a, b) = (matrix.on(DType::F32, device)?, scattered(1600, DType::F32, device)?);
        let jacobi = Jacobi::new(&a)?;
        let run = |iterations| {
            let options = SolveOptions::default().tolerance(0.0).max_iterations(iterations);
            let before = device.stats();
            let x = unconverged(cg(&a, &b, options.preconditioner(&jacobi))).iterate;
            let after = device.stats();
            (reals(&x), after.launches - before.launches, after.downloads - before.downloads)
        };
        // After these counts the last iterate is the best, so none is computed again.
        let [(x, launches, reads), (again, ..), (_, more_launches, more_reads)] =
            [20, 20, 52].map(run);
        assert_eq!(x, again);
        // wgpu leaves the inner products to the core's composition.
        let each = if device.info().spec.starts_with("wgpu") { 5 } else { 3 };
        assert!(more_launches - launches <= 32 * each + 4, "{launches}, {more_launches}");
        assert!(more_reads - reads <= 4, "{reads}, {more_reads}");
        Ok(())
    });
}

#[test]
#[ignore = "it takes a minute on a CPU"]
fn millions_of_uneven_rows_are_multiplied_and_solved() {
    let count = 1 << 21;
    let mut matrix = Triplets::diagonal((0..count).map(|i| 8.0 + (i % 3) as f64));
    let even = matrix.clone();
    for row in (1..5000).map(|rank| rank * 419) {
        let ties = (0..count / 8 * 419 / row).map(|tie| (row, tie * 7 % count, 0.25));
        matrix.entries.extend(ties);
    }
    let expected = matrix.times(&reals(&scattered(count, DType::F32, &Device::cpu()).unwrap()));
    common::on_each_device(|device| {
        let b = scattered(count, DType::F32, device)?;
        assert!(reals(&matrix.on(DType::F32, device)?.matmul(&b)?) == expected);
        let solution = cg(&even.on(DType::F32, device)?, &b, SolveOptions::default())?;
        assert!(solution.iterations == 3 && even.residual(&solution.x, &b) < 1e-5);
        Ok(())
    });
}
