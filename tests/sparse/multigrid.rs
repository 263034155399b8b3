//! Multigrid, and LOBPCG with it.

use std::f64::consts::PI;
use std::time::Instant;

use twinsor::Generator;
use twinsor::sparse::{Amg, AmgOptions, EigenOptions, Reason, Which, lobpcg};

use super::eigen::assert_pairs;
use super::*;

/// The Laplacian of a grid with so many `axes`, whose rim is held at zero.
fn poisson(side: usize, axes: usize, dtype: DType, device: &Device) -> Result<Csr> {
    let [own, beside] = [2.0, -1.0].map(|value| Tensor::full([], value, dtype, device));
    let (own, beside) = (own?, beside?);
    let line = Csr::from_diagonals(&[(-1, &beside), (0, &own), (1, &beside)], [side; 2])?;
    let identity = |order| Csr::identity(order, dtype, device);
    (1..axes).try_fold(line.clone(), |grid, _| {
        grid.kron(&identity(side)?)?.add(&identity(grid.shape()[0])?.kron(&line)?)
    })
}

fn iterations(a: &Csr, b: &Tensor, options: AmgOptions<'_>) -> Result<usize> {
    Ok(cg(a, b, SolveOptions::default().preconditioner(&Amg::new(a, options)?))?.iterations)
}

fn noise(shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    Tensor::randn(shape, dtype, device, &Generator::new(0))
}

#[test]
fn a_finer_grid_takes_no_more_iterations() -> Result<()> {
    for (side, axes) in [(16, 2), (64, 2), (14, 3)] {
        let a = poisson(side, axes, DType::F64, &Device::cpu())?;
        let count = iterations(
            &a,
            &(noise(&[a.shape()[0]], a.dtype(), a.device())? + 1.0),
            AmgOptions::default(),
        )?;
        assert!(count <= 12, "{count} iterations at {side}^{axes}");
    }
    Ok(())
}

#[test]
fn a_cycle_is_symmetric_and_takes_each_column_alone() -> Result<()> {
    let a = Triplets::grid(30, 0.0).scaled().on_cpu();
    let (amg, x) =
        (Amg::new(&a, AmgOptions::default().degree(3))?, noise(&[900, 2], DType::F64, a.device())?);
    assert!(amg.levels().len() >= 3, "{:?}", amg.levels());
    let images = amg.apply(&x)?;
    let products = reals(&x.t()?.matmul(&images)?);
    assert!((products[1] - products[2]).abs() < 1e-12 * products[0], "{products:?}");
    assert!(distance(&reals(&amg.apply(&x.select(1, 1)?)?), &reals(&images.select(1, 1)?)) < 1e-12);
    Ok(())
}

/// A braced beam of springs that is fixed at one end, and its rigid-body modes.
fn beam([length, height]: [usize; 2]) -> Result<(Csr, Tensor)> {
    let (mut entries, mut modes) = (Vec::new(), Vec::new());
    for node in 0..length * height {
        let (x, y) = (node / height, node % height);
        modes.extend([1.0, 0.0, -(y as f64), 0.0, 1.0, x as f64]);
        entries
            .extend((0..2).filter(|_| x == 0).map(|axis| (2 * node + axis, 2 * node + axis, 1.0)));
        for [dx, dy] in [[0, 1], [1, -1], [1, 0], [1, 1]] {
            let Some(to) =
                y.checked_add_signed(dy).filter(|&to| to < height && x + (dx as usize) < length)
            else {
                continue;
            };
            let other = (x + dx as usize) * height + to;
            let along =
                [(2 * node, dx), (2 * node + 1, dy), (2 * other, -dx), (2 * other + 1, -dy)];
            let stiffness = |a: isize, b: isize| (a * b) as f64 / (dx * dx + dy * dy) as f64;
            entries.extend(
                along.iter().flat_map(|&(i, a)| along.map(|(j, b)| (i, j, stiffness(a, b)))),
            );
        }
    }
    let order = 2 * length * height;
    Ok((
        Triplets { shape: [order; 2], entries }.on_cpu(),
        Tensor::from_slice(&modes, [order, 3], &Device::cpu())?,
    ))
}

#[test]
fn rigid_body_modes_make_a_beam_easy() -> Result<()> {
    let (a, modes) = beam([120, 6])?;
    let (b, by_nodes) =
        (scattered(1440, DType::F64, a.device())?, AmgOptions::default().block_size(2));
    let (plain, with_modes) =
        (iterations(&a, &b, by_nodes)?, iterations(&a, &b, by_nodes.near_null(&modes))?);
    assert!(with_modes <= 20 && 2 * with_modes <= plain, "{with_modes} and {plain}");
    // Vectors that depend on others add nothing.
    let twice = Tensor::cat(&[&modes, &(&modes * 3.0)], 1)?;
    assert!(iterations(&a, &b, by_nodes.near_null(&twice))? <= with_modes + 2);
    Ok(())
}

#[test]
fn odd_matrices_get_a_right_answer_or_a_clear_error() -> Result<()> {
    let options = AmgOptions::default();
    let solve = |matrix: &Triplets, method: Solver, b: &Tensor| {
        let a = matrix.on_cpu();
        let solution = method(
            &a,
            b,
            SolveOptions::default().preconditioner(&Amg::new(&a, options)?).max_iterations(60),
        )?;
        assert!(b.numel() == 0 || matrix.residual(&solution.x, b) <= 1e-8);
        Ok::<_, twinsor::Error>(())
    };
    let b = scattered(400, DType::F64, &Device::cpu())?;
    solve(&Triplets::diagonal([]), cg, &b.narrow(0, 0, 0)?)?;
    solve(&Triplets::diagonal((1..=400).map(f64::from)), cg, &b)?;
    solve(&Triplets::grid(20, 0.3), gmres, &b)?;

    let mut negative = Triplets::grid(20, 0.0);
    negative.entries.iter_mut().for_each(|entry| entry.2 *= -1.0);
    solve(&negative, cg, &b)?;

    // With no rim held, constants are the null space, and only a balanced load has a solution.
    let mut floating = Triplets::grid(20, 0.0);
    let sums = floating.times(&[1.0; 400]);
    floating.entries.extend(sums.into_iter().enumerate().map(|(i, sum)| (i, i, -sum)));
    solve(&floating, cg, &(&b - b.mean(..)?))?;
    unconverged(solve(&floating, cg, &(&b + 1.0)));

    let a = Triplets::grid(3, 0.0).on_cpu();
    assert_refused(Amg::new(&Triplets::diagonal([1.0, 0.0]).on_cpu(), options), "0.0 in row 1");
    assert_refused(
        Amg::new(&a.with_values(&a.values().lt(0).if_else(f64::NAN, a.values()))?, options),
        "finite",
    );
    assert_refused(Amg::new(&a, options.block_size(2)), "divide the 9 rows");
    assert_refused(Amg::new(&a, options.near_null(&b)), "[400], not [9, 1 to 32]");
    assert_refused(Amg::new(&a, options.degree(0)), "1 to 16");
    Ok(())
}

/// The lowest values of the Laplacian of a square.
fn membrane_values(side: usize, count: usize) -> Vec<f64> {
    let along = |mode: usize| 4.0 * (PI * mode as f64 / (2 * side + 2) as f64).sin().powi(2);
    let mut values =
        Vec::from_iter((1..=count).flat_map(|i| (1..=count).map(move |j| along(i) + along(j))));
    values.sort_by(f64::total_cmp);
    values[..count].into()
}

#[test]
fn lobpcg_finds_the_lowest_modes_of_a_membrane_repeated_ones_included() -> Result<()> {
    let matrix = Triplets::grid(20, 0.0);
    for (dtype, tolerance) in [(DType::F64, 3e-9), (DType::F32, 3e-5)] {
        let a = matrix.on(dtype, &Device::cpu())?;
        let (amg, start) =
            (Amg::new(&a, AmgOptions::default())?, noise(&[400, 5], dtype, a.device())?);
        let pairs = lobpcg(&a, &start, Which::Smallest, Some(&amg), EigenOptions::default())?;
        assert_pairs(&matrix, &pairs, &membrane_values(20, 5), tolerance);
        assert!(pairs.iterations <= 25, "{}", pairs.iterations);
    }
    Ok(())
}

#[test]
fn lobpcg_takes_any_symmetric_matrix_and_any_start() -> Result<()> {
    let ones = |shape: [usize; 2]| Tensor::ones(shape, DType::F64, &Device::cpu()).unwrap();
    let find = |matrix: &Triplets, count, which, options| {
        lobpcg(&matrix.on_cpu(), &ones([matrix.shape[0], count]), which, None, options)
    };
    let (mixed, small) =
        (Triplets::diagonal((-1..29).map(f64::from)), Triplets::diagonal([3.0, 1.0, 2.0]));
    let usual = EigenOptions::default;
    assert!(
        distance(&reals(&find(&mixed, 3, Which::Smallest, usual())?.values), &[-1.0, 0.0, 1.0])
            < 1e-12
    );
    assert_pairs(&mixed, &find(&mixed, 2, Which::Largest, usual())?, &[28.0, 27.0], 28e-8);
    assert_pairs(&small, &find(&small, 3, Which::Smallest, usual())?, &[1.0, 2.0, 3.0], 1e-8);
    assert_eq!(
        reals(&find(&Triplets::diagonal([0.0; 9]), 2, Which::Smallest, usual())?.values),
        [0.0; 2]
    );

    let short = unconverged(find(&mixed, 2, Which::Largest, usual().max_iterations(2)));
    assert_eq!(
        (short.reason, short.iterations, short.iterate.shape()),
        (Reason::IterationLimit, 2, &[30, 2][..])
    );
    assert_eq!(
        unconverged(find(&Triplets::grid(5, 0.0), 1, Which::Largest, usual().tolerance(0.0)))
            .reason,
        Reason::Stagnation
    );
    assert_refused(find(&small, 4, Which::Smallest, usual()), "[n, 1 to n], not [3, 4]");
    assert_refused(
        find(&Triplets::diagonal([f64::NAN; 3]), 1, Which::Smallest, usual()),
        "not finite",
    );
    Ok(())
}

#[test]
#[ignore = "it takes minutes on a CPU"]
fn large_grids_take_as_few_iterations() -> Result<()> {
    let open = || common::targets()[1].builder().poison(false).build();
    for (side, axes) in [(64, 2), (256, 2), (648, 2), (2048, 2), (32, 3), (128, 3)] {
        let device = open()?;
        let a = poisson(side, axes, DType::F64, &device)?;
        let (b, start) = (noise(&[a.shape()[0]], DType::F64, &device)? + 1.0, Instant::now());
        let amg = Amg::new(&a, AmgOptions::default())?;
        let (set_up, start) = (start.elapsed(), Instant::now());
        let count = cg(&a, &b, SolveOptions::default().preconditioner(&amg))?.iterations;
        let (solve, peak) = (start.elapsed(), device.stats().peak_bytes_in_use >> 20);
        println!(
            "{side}^{axes}: {count} iterations in {solve:.2?}, set up in {set_up:.2?}, {peak} MiB, {:?}",
            amg.levels()
        );
        assert!(count <= 25);
    }
    Ok(())
}

#[test]
#[ignore = "it takes minutes on a CPU"]
fn lobpcg_finds_ten_modes_of_a_large_membrane() -> Result<()> {
    let a = poisson(512, 2, DType::F64, &common::targets()[1].open())?;
    let (amg, start) =
        (Amg::new(&a, AmgOptions::default())?, noise(&[512 * 512, 10], DType::F64, a.device())?);
    let pairs = lobpcg(&a, &start, Which::Smallest, Some(&amg), EigenOptions::default())?;
    println!("{} iterations, to {:e}", pairs.iterations, pairs.residual);
    assert_pairs(&Triplets::grid(512, 0.0), &pairs, &membrane_values(512, 10), 1e-11);
    Ok(())
}
