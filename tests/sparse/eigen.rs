//! Lanczos and power iteration.

use std::f64::consts::PI;

use twinsor::Generator;
use twinsor::sparse::{EigenOptions, Eigenpairs, Reason, Which, lanczos, power_iteration};

use super::*;

fn options<'a>() -> EigenOptions<'a> {
    EigenOptions::default()
}

fn start(count: usize) -> Tensor {
    scattered(count, DType::F64, &Device::cpu()).unwrap() + 0.01
}

/// Asserts that `pairs` have these values, with orthonormal vectors that belong to them.
#[track_caller]
pub fn assert_pairs(matrix: &Triplets, pairs: &Eigenpairs, expected: &[f64], tolerance: f64) {
    let values = reals(&pairs.values);
    assert!(distance(&values, expected) < tolerance, "{values:?}, not {expected:?}");
    let vectors: Vec<_> = pairs
        .vectors
        .to_device(&Device::cpu())
        .unwrap()
        .unbind(1)
        .unwrap()
        .iter()
        .map(reals)
        .collect();
    for (i, (vector, value)) in vectors.iter().zip(values).enumerate() {
        let scaled: Vec<_> = vector.iter().map(|x| x * value).collect();
        assert!(distance(&matrix.times(vector), &scaled) < tolerance);
        for (j, other) in vectors.iter().enumerate() {
            let overlap: f64 = vector.iter().zip(other).map(|(a, b)| a * b).sum();
            assert!((overlap - f64::from(i == j)).abs() < tolerance);
        }
    }
}

#[test]
fn lanczos_finds_either_end_of_a_chains_spectrum() -> Result<()> {
    let mut chain = Triplets::diagonal([-0.5; 100]);
    chain.entries.extend((1..100).flat_map(|i| [(i, i - 1, 1.0), (i - 1, i, 1.0)]));
    let value = |k: i32| 2.0 * (f64::from(k) * PI / 101.0).cos() - 0.5;
    for (which, modes) in [
        (Which::Largest, [1, 2, 3]),
        (Which::Smallest, [100, 99, 98]),
        (Which::LargestMagnitude, [100, 99, 98]),
    ] {
        let mut looks = 0;
        let pairs =
            lanczos(&chain.on_cpu(), &start(100), 3, which, options().progress(|_| looks += 1))?;
        assert_pairs(&chain, &pairs, &modes.map(value), 1e-7);
        assert!(pairs.residual <= 1e-8 && looks > 1 && pairs.iterations < 300, "{pairs:?}");
    }
    Ok(())
}

#[test]
fn lanczos_looks_beyond_an_invariant_subspace() -> Result<()> {
    let matrix = Triplets::diagonal((0..50).map(f64::from));
    let eigenvector = Tensor::new(3, &Device::cpu())?.one_hot(Some(50))?.to_dtype(DType::F64);
    let pairs = lanczos(&matrix.on_cpu(), &eigenvector, 2, Which::Largest, options())?;
    assert_pairs(&matrix, &pairs, &[49.0, 48.0], 1e-6);

    for values in [&[3.0, 2.0, 1.0][..], &[5.0; 3], &[0.0; 3], &[7.0]] {
        let (matrix, count) = (Triplets::diagonal(values.to_vec()), values.len());
        let pairs = lanczos(&matrix.on_cpu(), &start(count), count, Which::Largest, options())?;
        assert_pairs(&matrix, &pairs, values, 1e-13);
    }
    Ok(())
}

/// The `k`th eigenvalue of a string of so many `intervals` with fixed ends.
fn mode(k: usize, intervals: usize) -> f64 {
    2.0 - 2.0 * (PI * k as f64 / intervals as f64).cos()
}

/// A string of `count` points, with `ends` more on the diagonal at both ends.
fn string(count: usize, ends: f64) -> Triplets {
    let mut string = Triplets::diagonal(vec![2.0; count]);
    string.entries.extend((1..count).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]));
    string.entries.extend([(0, 0, ends), (count - 1, count - 1, ends)]);
    string
}

fn extremes(matrix: &Triplets, dtype: DType, count: usize, which: Which) -> Result<Eigenpairs> {
    let start = Tensor::randn([matrix.shape[0]], dtype, &Device::cpu(), &Generator::new(0))?;
    lanczos(&matrix.on(dtype, start.device())?, &start, count, which, options())
}

#[track_caller]
fn assert_values(pairs: &Eigenpairs, expected: &[f64], share: f64) {
    let values = reals(&pairs.values);
    let is_near = |(value, expected): (&f64, &f64)| (value / expected - 1.0).abs() < share;
    assert!(values.iter().zip(expected).all(is_near), "{values:?}, not {expected:?}");
}

#[test]
fn huge_entries_excuse_no_residual_of_a_small_pair() -> Result<()> {
    let lowest = |ends, dtype| extremes(&string(100, ends), dtype, 3, Which::Smallest);
    let modes = [1, 2, 3].map(|k| mode(k, 99));
    assert_values(&lowest(1e6, DType::F64)?, &modes, 1e-6);
    for (ends, dtype) in
        [(1e10, DType::F64), (1e30, DType::F64), (1e5, DType::F32), (1e10, DType::F32)]
    {
        match lowest(ends, dtype) {
            Ok(pairs) => assert_values(&pairs, &modes, 1e-3),
            refused => drop(unconverged(refused)),
        }
    }
    let spiked = Triplets::diagonal((1..100).map(f64::from).chain([1e8]));
    assert_values(&extremes(&spiked, DType::F64, 3, Which::Largest)?, &[1e8, 99.0, 98.0], 1e-12);
    Ok(())
}

#[test]
fn values_at_and_near_zero_are_found() -> Result<()> {
    for (dtype, tolerance) in [(DType::F64, 1e-10), (DType::F32, 4e-5)] {
        let free = string(100, -1.0);
        let modes = [0, 1].map(|k| mode(k, 100));
        assert_pairs(&free, &extremes(&free, dtype, 2, Which::Smallest)?, &modes, tolerance);
        let hollow = Triplets::diagonal((0..90).map(|i| f64::from(i / 3) / 16.0));
        assert_pairs(&hollow, &extremes(&hollow, dtype, 2, Which::Smallest)?, &[0.0; 2], tolerance);
    }
    let long = extremes(&string(600, 0.0), DType::F32, 2, Which::Smallest)?;
    assert_values(&long, &[1, 2].map(|k| mode(k, 601)), 1e-3);
    Ok(())
}

#[test]
fn a_repeated_value_is_found_as_often_as_it_stands() -> Result<()> {
    let plate = Triplets::grid(20, 0.0);
    let modes =
        [(1, 1), (1, 2), (2, 1), (2, 2), (1, 3), (3, 1)].map(|(a, b)| mode(a, 21) + mode(b, 21));
    for (dtype, tolerance) in [(DType::F64, 1e-7), (DType::F32, 1e-4)] {
        assert_pairs(&plate, &extremes(&plate, dtype, 6, Which::Smallest)?, &modes, tolerance);
        let highest = modes.map(|value| 8.0 - value);
        assert_pairs(
            &plate,
            &extremes(&plate, dtype, 5, Which::Largest)?,
            &highest[..5],
            tolerance,
        );
    }
    let others = (0..200).map(|i| f64::from(i) / 100.0 - 1.0);
    let both_ends = Triplets::diagonal(others.chain([-1.2; 4]).chain([1.1; 2]));
    let pairs = extremes(&both_ends, DType::F64, 6, Which::LargestMagnitude)?;
    assert_pairs(&both_ends, &pairs, &[-1.2, -1.2, -1.2, -1.2, 1.1, 1.1], 1e-7);
    Ok(())
}

#[test]
fn a_start_that_lacks_the_wanted_vector_does_not_mislead() -> Result<()> {
    let ones = |count| Tensor::ones([count], DType::F64, &Device::cpu());
    // The highest mode is odd about the middle, and the ones are even.
    let fixed = string(80, 0.0);
    let pairs = lanczos(&fixed.on_cpu(), &ones(80)?, 1, Which::Largest, options())?;
    assert_pairs(&fixed, &pairs, &[mode(80, 81)], 1e-7);
    // The ones are the lowest mode.
    let free = string(6, -1.0);
    assert_pairs(
        &free,
        &power_iteration(&free.on_cpu(), &ones(6)?, options())?,
        &[mode(5, 6)],
        1e-7,
    );
    Ok(())
}

#[test]
fn a_method_that_fails_hands_back_its_best_pairs() {
    // It turns a vector round and round, and nearly keeps the direction of some.
    let entries = vec![(0, 0, 1.0), (0, 1, -3.0), (1, 0, 0.1), (1, 1, 1.0)];
    let (turn, chain) = (Triplets { shape: [2, 2], entries }.on_cpu(), string(300, 0.0).on_cpu());
    type Method<'a> = &'a dyn Fn(EigenOptions<'_>) -> Result<Eigenpairs>;
    let methods: [Method<'_>; 2] =
        [&|options| power_iteration(&turn, &start(2), options), &|options| {
            lanczos(&chain, &start(300), 2, Which::Largest, options.basis(6))
        }];
    for method in methods {
        let residuals: Vec<_> = (1..30)
            .map(|cycles| unconverged(method(options().max_iterations(4 + 2 * cycles))).residual)
            .collect();
        assert!(residuals.is_sorted_by(|a, b| *b <= a * (1.0 + 1e-9)), "{residuals:?}");
        assert!(residuals.windows(2).any(|pair| pair[0] == pair[1]), "{residuals:?}");
    }
}

#[test]
fn power_iteration_finds_the_dominant_pair_and_stops_there() -> Result<()> {
    let mut matrix = Triplets::diagonal([1.0, -4.0, 2.0]);
    matrix.entries.extend([(0, 1, 1.0), (1, 2, 3.0)]);
    let a = matrix.on_cpu();
    let pair = power_iteration(&a, &start(3), options())?;
    assert_pairs(&matrix, &pair, &[-4.0], 1e-7);
    let short =
        unconverged(power_iteration(&a, &start(3), options().max_iterations(pair.iterations - 1)));
    assert!(short.reason == Reason::IterationLimit && short.residual > 1e-8);

    let zero = Triplets::diagonal([0.0; 3]);
    assert_pairs(&zero, &power_iteration(&zero.on_cpu(), &start(3), options())?, &[0.0], 1e-15);
    let plane = power_iteration(&|x: &Tensor| Ok(x * 2), &start(6).reshape([2, 3])?, options())?;
    assert_eq!((plane.vectors.shape(), plane.iterations), (&[2, 3, 1][..], 1));
    Ok(())
}

#[test]
fn what_has_no_such_pair_is_an_error() {
    let tie = Triplets::diagonal([1.0, -1.0]).on_cpu();
    let endless = power_iteration(&tie, &start(2), options().max_iterations(50));
    assert_eq!(unconverged(endless).reason, Reason::IterationLimit);
    for value in [f64::NAN, 1e200] {
        let wild = Triplets::diagonal([1.0, value]).on_cpu();
        assert_eq!(
            unconverged(power_iteration(&wild, &start(2), options())).reason,
            Reason::Breakdown
        );
    }

    let top = |a: &Triplets, options| {
        lanczos(&a.on_cpu(), &start(a.shape[0]), 2, Which::Largest, options)
    };
    assert_eq!(unconverged(top(&Triplets::grid(4, 0.5), options())).reason, Reason::Stagnation);
    unconverged(top(&Triplets::grid(7, 0.5), options().max_iterations(100)));
    assert_eq!(
        unconverged(top(&Triplets::diagonal([f64::NAN; 3]), options())).reason,
        Reason::Breakdown
    );
    let grid = Triplets::grid(7, 0.0);
    let short = unconverged(top(&grid, options().max_iterations(5)));
    assert_eq!(
        (short.reason, short.iterations, short.iterate.shape()),
        (Reason::IterationLimit, 5, &[49, 2][..])
    );
    assert_refused(top(&grid, options().basis(2)), "2 pairs need a basis of more");
    assert_refused(top(&grid, options().max_iterations(1)), "2 pairs need as many iterations");
    assert_refused(top(&Triplets::diagonal([1.0]), options()), "cannot find 2 of 1 eigenpairs");
    assert_refused(power_iteration(&tie, &(start(2) * 0.0), options()), "norm is 0");
}
