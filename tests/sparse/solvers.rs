//! What the linear solvers promise, whichever the method.

use std::cell::Cell;

use twinsor::linalg;
use twinsor::sparse::{Jacobi, Reason, lsqr, refine};

use super::*;

fn options<'a>() -> SolveOptions<'a> {
    SolveOptions::default()
}

fn side(count: usize) -> Tensor {
    scattered(count, DType::F64, &Device::cpu()).unwrap()
}

/// SciPy 1.17 gave these counts, with `rtol=1e-8`, and a restart of 30. Its BiCGStab stops halfway
/// through the last iteration, after 43 products.
#[test]
fn iterations_are_scipys() -> Result<()> {
    let b = side(144);
    for ((name, solve), wind, expected) in
        [(SOLVERS[0], 0.0, 38), (SOLVERS[1], 0.5, 22), (SOLVERS[2], 0.5, 40)]
    {
        let matrix = Triplets::grid(12, wind);
        let a = matrix.on_cpu();
        for operator in [&a as &dyn Operator, &a.to_dense()?, &|x: &Tensor| a.matmul(x)] {
            let solution = solve(operator, &b, options())?;
            assert_eq!(solution.iterations, expected, "{name}");
            let residual = matrix.residual(&solution.x, &b);
            assert!(residual <= 1e-8 && (residual - solution.residual).abs() < 1e-14, "{name}");
        }
    }
    Ok(())
}

#[test]
fn looking_seldom_changes_nothing_and_the_last_iteration_was_needed() -> Result<()> {
    let (a, b) = (Triplets::grid(12, 0.0).on_cpu(), side(144));
    for (name, solve) in SOLVERS {
        let mut seen = Vec::new();
        let each = solve(&a, &b, options().check_every(1).progress(|now| seen.push(now)))?;
        assert!(seen.iter().map(|now| now.iterations).eq(1..=each.iterations), "{name}");
        assert!((seen[seen.len() - 1].residual / each.residual - 1.0).abs() < 1e-3, "{name}");

        let mut looks = 0;
        let seldom = solve(&a, &b, options().progress(|_| looks += 1))?;
        assert_eq!((reals(&seldom.x), seldom.iterations), (reals(&each.x), each.iterations));
        assert!(2 * looks < each.iterations, "{name}: {looks}");

        solve(&a, &b, options().max_iterations(each.iterations))?;
        let short = unconverged(solve(&a, &b, options().max_iterations(each.iterations - 1)));
        assert_eq!((short.reason, short.iterations), (Reason::IterationLimit, each.iterations - 1));
        assert!(short.residual > 1e-8 && short.residual < 1e-6, "{name}");
        assert!(solve(&a, &b, options().guess(&short.iterate))?.iterations < 5, "{name}");
    }
    Ok(())
}

#[test]
fn a_system_that_one_step_solves_exactly_takes_one() -> Result<()> {
    let (a, b) = (Triplets::diagonal([2.0; 9]).on_cpu(), side(9));
    for (name, solve) in SOLVERS {
        for operator in [&a as &dyn Operator, &|x: &Tensor| Ok(x * 2), &|x: &Tensor| Ok(x.clone())]
        {
            // The steps after it divide 0 by 0, and are discarded.
            let solution = twinsor::detect_anomaly(|| solve(operator, &b, options()))?;
            assert!(solution.iterations == 1 && solution.residual < 1e-15, "{name}: {solution:?}");
        }
    }
    Ok(())
}

#[test]
fn what_is_solved_already_takes_no_iteration() -> Result<()> {
    let (a, x) = (Triplets::grid(3, 0.0).on_cpu(), side(9));
    let nothing = Triplets::diagonal([]).on_cpu();
    for (_, solve) in SOLVERS {
        let zero = solve(&a, &x.zeros_like()?, options().guess(&x))?;
        assert_eq!((reals(&zero.x), zero.iterations, zero.residual), (vec![0.0; 9], 0, 0.0));
        let guessed = solve(&a, &a.matmul(&x)?, options().guess(&x))?;
        assert_eq!((reals(&guessed.x), guessed.iterations), (reals(&x), 0));
        assert_eq!(solve(&a, &x, options().absolute_tolerance(99.0))?.iterations, 0);
        assert_eq!(solve(&nothing, &side(0), options())?.x.shape(), [0]);
    }
    Ok(())
}

#[test]
fn the_scale_of_the_right_hand_side_does_not_matter() -> Result<()> {
    let a = Triplets::grid(6, 0.0).on(DType::F32, &Device::cpu())?;
    let b = side(36).to_dtype(DType::F32);
    for (name, solve) in SOLVERS {
        let plain = solve(&a, &b, options())?;
        for scale in [2f64.powi(100), 2f64.powi(-90)] {
            let scaled = solve(&a, &(&b * scale), options())?;
            assert_eq!(reals(&(scaled.x / scale)), reals(&plain.x), "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_running_residual_below_what_the_dtype_allows_is_no_success() -> Result<()> {
    let matrix = Triplets::grid(8, 0.0);
    let (a, b) = (matrix.on(DType::F32, &Device::cpu())?, side(64).to_dtype(DType::F32));
    for (name, solve) in SOLVERS {
        let stuck = unconverged(solve(&a, &b, options().tolerance(1e-10)));
        assert_eq!(stuck.reason, Reason::Stagnation, "{name}");
        assert!(stuck.iterations < 300 && matrix.residual(&stuck.iterate, &b) < 2e-6, "{name}");
    }
    Ok(())
}

#[test]
fn without_a_tolerance_a_residual_at_the_level_of_rounding_is_a_success() -> Result<()> {
    let beside = (1..100).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]);
    let matrix = Triplets {
        shape: [100; 2],
        entries: (0..100).map(|i| (i, i, 2.0)).chain(beside).collect(),
    };
    let (a, b) = (matrix.on(DType::F32, &Device::cpu())?, (side(100) + 3.1).to_dtype(DType::F32));
    let exact = reals(&linalg::solve(&matrix.on_cpu().to_dense()?, &b)?);
    for (name, solve) in SOLVERS {
        let Solution { x, residual, .. } = solve(&a, &b, options().restart(100))?;
        assert!(
            (0.5..2.0).contains(&(matrix.residual(&x, &b) / residual)) && residual > 1e-5,
            "{name}: {residual}"
        );
        assert!(distance(&reals(&x), &exact) < 1e-5 * distance(&exact, &[0.0; 100]), "{name}");
        unconverged(solve(&a, &b, options().restart(100).tolerance(1e-5)));
    }
    Ok(())
}

#[test]
fn minres_solves_an_indefinite_system_with_a_residual_that_never_rises() -> Result<()> {
    let mut matrix = Triplets::grid(8, 0.0);
    matrix.entries.extend((0..64).map(|i| (i, i, -1.3)));
    let (a, b, mut seen) = (matrix.on_cpu(), side(64), Vec::new());
    let plain = minres(&a, &b, options().check_every(1).progress(|now| seen.push(now.residual)))?;
    assert!(seen.is_sorted_by(|earlier, later| *later <= earlier * (1.0 + 1e-9)), "{seen:?}");
    let weights = side(64).abs() + 1.0;
    let weighted = minres(&a, &b, options().preconditioner(&|r: &Tensor| Ok(r * &weights)))?;
    assert!([plain, weighted].iter().all(|solution| matrix.residual(&solution.x, &b) <= 1e-8));
    Ok(())
}

#[test]
fn lsqr_gives_the_least_squares_solution_of_least_norm() -> Result<()> {
    let draws = |shape: [usize; 2]| {
        Tensor::randn(shape, DType::F64, &Device::cpu(), &twinsor::Generator::new(0))
    };
    for dense in [draws([30, 7])?, draws([7, 30])?, draws([12, 3])?.matmul(&draws([3, 9])?)?] {
        let (a, b) = (Csr::from_dense(&dense)?, side(dense.shape()[0]));
        let wanted = linalg::pinv(&dense, Some(1e-10))?.matmul(&b)?;
        let zeros = wanted.zeros_like()?;
        for operator in [&a as &dyn Operator, &dense, &|x: &Tensor| a.matmul(x)] {
            let solution = lsqr(operator, &b, options().guess(&zeros))?;
            assert!(
                distance(&reals(&solution.x), &reals(&wanted)) < 1e-7 && solution.iterations <= 8
            );
        }
        assert_eq!(lsqr(&a, &b.zeros_like()?, options())?.x.shape(), wanted.shape());
        assert_refused(lsqr(&|x: &Tensor| a.matmul(x), &b, options()), "needs a guess");
        assert_refused(lsqr(&a, &side(2), options()), "inner sizes differ");
    }
    Ok(())
}

#[test]
fn refinement_reaches_f64_with_solves_in_f32() -> Result<()> {
    let matrix = Triplets::grid(10, 0.3);
    let (a, narrow, b) =
        (matrix.on_cpu(), matrix.on(DType::F32, &Device::cpu())?, side(100) * 1e-200);
    let inner = |r: &Tensor| Ok(gmres(&narrow, r, options().tolerance(1e-4))?.x);
    let solution = refine(&a, &b, &inner, options().tolerance(1e-14))?;
    assert!(solution.iterations <= 4 && matrix.residual(&solution.x, &b) < 2e-14, "{solution:?}");
    let useless = |r: &Tensor| Ok(-r);
    assert_eq!(unconverged(refine(&a, &b, &useless, options())).reason, Reason::Stagnation);
    Ok(())
}

#[test]
fn a_system_without_a_solution_is_an_error_with_a_finite_iterate() -> Result<()> {
    let b = Tensor::new([1.0, 1.0, 1.0], &Device::cpu())?;
    for diagonal in [[1.0, 2.0, 0.0], [0.0; 3], [1.0, f64::NAN, 1.0]] {
        for (name, solve) in SOLVERS {
            let failed = unconverged(solve(&Triplets::diagonal(diagonal).on_cpu(), &b, options()));
            assert!(reals(&failed.iterate).iter().all(|x| x.is_finite()), "{name} {diagonal:?}");
            assert!(failed.residual > 0.5 || diagonal[1].is_nan(), "{name} {diagonal:?}");
        }
    }
    Ok(())
}

#[test]
fn a_solve_that_fails_hands_back_its_best_iterate() -> Result<()> {
    // Indefinite, so that residuals rise and fall.
    let mut matrix = Triplets::grid(12, 0.0);
    matrix.entries.extend((0..144).map(|i| (i, i, -1.3)));
    let (a, b) = (matrix.on_cpu(), side(144));
    let mut earlier_won = 0;
    for (name, solve) in SOLVERS {
        for operator in [&a as &dyn Operator, &|x: &Tensor| a.matmul(x)] {
            for limit in [1, 7, 20, 33, 50] {
                let (limited, mut seen) = (|| options().max_iterations(limit), vec![1.0]);
                let each = limited().check_every(1).progress(|now| seen.push(now.residual));
                let each = unconverged(solve(operator, &b, each));
                let seldom = unconverged(solve(operator, &b, limited()));
                assert_eq!(
                    (reals(&seldom.iterate), seldom.iterations),
                    (reals(&each.iterate), limit)
                );

                let least = seen.iter().copied().fold(f64::INFINITY, f64::min);
                for residual in [seldom.residual, matrix.residual(&seldom.iterate, &b)] {
                    assert!(
                        (0.999_999..1.011).contains(&(residual / least)),
                        "{name}: {residual} of {seen:?}"
                    );
                }
                earlier_won += usize::from(seen[limit] > 1.1 * least);
            }
        }
    }
    assert!(earlier_won >= 8, "{earlier_won}");
    Ok(())
}

#[test]
fn a_breakdown_is_named_where_another_method_would_do() -> Result<()> {
    let turn = Triplets { shape: [2, 2], entries: vec![(0, 1, 1.0), (1, 0, -1.0)] }.on_cpu();
    let b = Tensor::new([1.0, 2.0], &Device::cpu())?;
    for (_, solve) in &SOLVERS[..2] {
        let failed = unconverged(solve(&turn, &b, options()));
        assert_eq!(
            (failed.reason, failed.iterations, failed.residual),
            (Reason::Breakdown, 0, 1.0)
        );
    }
    assert_refused(cg(&turn, &b, options()), "cg: broke down after 0 iterations");
    assert_eq!(gmres(&turn, &b, options())?.iterations, 2);
    assert_eq!(unconverged(gmres(&turn, &b, options().restart(1))).reason, Reason::Stagnation);
    Ok(())
}

#[test]
fn bicgstab_starts_afresh_when_the_residual_loses_sight_of_its_shadow() -> Result<()> {
    // The first row ties its unknown to no other, so one step leaves nothing along `b`.
    let entries = vec![(0, 0, 1.0), (1, 0, 1.0), (1, 1, 2.0), (2, 1, 1.0), (2, 2, 4.0)];
    let matrix = Triplets { shape: [3, 3], entries };
    let b = Tensor::new([1.0, 0.0, 0.0], &Device::cpu())?;
    assert!(matrix.residual(&bicgstab(&matrix.on_cpu(), &b, options())?.x, &b) < 1e-8);
    Ok(())
}

#[test]
fn vectors_may_have_any_shape_and_be_tracked() -> Result<()> {
    let a = Triplets::grid(4, 0.0).scaled().on_cpu();
    let a = a.with_values(&a.values().requires_grad())?;
    let (jacobi, b) = (Jacobi::new(&a)?, side(48).reshape([16, 3])?.requires_grad());
    for (name, solve) in SOLVERS {
        let x = solve(&a, &b, options().preconditioner(&jacobi))?.x;
        assert!(distance(&reals(&a.matmul(&x)?), &reals(&b)) < 1e-7, "{name}");
        assert_eq!(x.shape(), [16, 3]);
    }
    Ok(())
}

#[test]
fn misuse_is_named() -> Result<()> {
    let (a, b) = (Triplets::grid(3, 0.0).on_cpu(), side(9));
    let small = Jacobi::new(&Triplets::grid(2, 0.0).on_cpu())?;
    for (name, solve) in SOLVERS {
        let refused = |options, cause| assert_refused(solve(&a, &b, options), cause);
        refused(options().tolerance(f64::NAN), "must be finite and not negative");
        refused(options().absolute_tolerance(-1.0), "must be finite and not negative");
        refused(options().check_every(0), "at least 1");
        refused(options().guess(&side(8)), "the guess has the shape [8], not [9]");
        refused(options().guess(&b.to_dtype(DType::F32)), "the guess holds f32");
        refused(options().preconditioner(&small), "of 4 rows, not [9]");
        assert_refused(solve(&a, &side(8), options()), &format!("{name}: inner sizes differ"));
        assert_refused(solve(&a, &(&b / 0), options()), "not finite");
        assert_refused(solve(&a, &b.to_dtype(DType::I32), options()), "f32 or f64, not i32");
        assert_refused(solve(&a, &b.to_dtype(DType::F32), options()), "turns f32 into f64");
        assert_refused(solve(&|x: &Tensor| x.sum(..), &b, options()), "turns [9] into []");

        let calls = Cell::new(0);
        let tiring = |x: &Tensor| {
            calls.set(calls.get() + 1);
            if calls.get() < 3 { a.matmul(x) } else { x.reshape([2]) }
        };
        assert_refused(solve(&tiring, &b, options()), "reshape: ");
    }
    assert_refused(gmres(&a, &b, options().restart(0)), "at least 1");
    Ok(())
}
