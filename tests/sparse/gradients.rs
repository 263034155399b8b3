//! Solutions have gradients. What is not differentiable takes tracked inputs, and refuses a backward pass.

use twinsor::sparse::{
    Amg, AmgOptions, EigenOptions, Ic0, Ilu0, Jacobi, Which, lanczos, lsqr, power_iteration, refine,
};
use twinsor::{BackwardOptions, linalg, no_grad};

use super::*;

/// The diagonal matrix of `[2, 4]`, and those values as a leaf.
fn tracked() -> Result<(Csr, Tensor)> {
    let matrix = Triplets::diagonal([2.0, 4.0]).on_cpu();
    let leaf = matrix.values().requires_grad();
    Ok((matrix.with_values(&leaf)?, leaf))
}

/// The gradient of `leaf` for a loss that depends on it directly, and on `result`.
fn slope(result: &Tensor, leaf: &Tensor) -> Result<Vec<f64>> {
    let gradients = (result.sum(..)? + leaf.sum(..)?).backward()?;
    Ok(reals(gradients.get(leaf).unwrap()))
}

#[track_caller]
fn assert_stops_the_gradient(result: &Tensor, leaf: &Tensor) {
    assert_refused(slope(result, leaf), "is not differentiable");
    assert_refused(slope(result, leaf), "`detach`");
    assert_eq!(slope(&result.detach(), leaf).unwrap(), [1.0; 2]);
}

#[test]
fn the_gradient_of_a_solution_is_that_of_the_dense_solve() -> Result<()> {
    let refined: Solver = |a, b, _| {
        let inner = |r: &Tensor| Ok(r * 0.25);
        refine(a, b, &inner, SolveOptions::default().tolerance(1e-12))
    };
    for (name, solve) in SOLVERS.into_iter().chain([("refine", refined)]) {
        let matrix =
            Triplets::grid(3, if matches!(name, "cg" | "minres") { 0.0 } else { 0.4 }).on_cpu();
        let (values, b) = (
            matrix.values().requires_grad(),
            scattered(9, DType::F64, matrix.device())?.requires_grad(),
        );
        let slopes = |x: Tensor| -> Result<Vec<f64>> {
            Ok(x.pow(3).sum(..)?.backward()?.values().flat_map(reals).collect())
        };
        let a = matrix.with_values(&values)?;
        let wanted = slopes(linalg::solve(&a.to_dense()?, &b)?)?;
        let (ilu, amg) = (Ilu0::new(&a)?, Amg::new(&a, AmgOptions::default())?);
        for operator in [&a as &dyn Operator, &a.to_dense()?, &|x: &Tensor| a.matmul(x)] {
            let options = SolveOptions::default()
                .tolerance(1e-12)
                .preconditioner(if name == "cg" { &amg } else { &ilu });
            assert!(distance(&slopes(solve(operator, &b, options)?.x)?, &wanted) < 1e-9, "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_solve_has_no_gradient_that_would_be_incomplete() -> Result<()> {
    let ((a, leaf), plain) = (tracked()?, Triplets::diagonal([2.0, 4.0]).on_cpu());
    let (b, options) = (Tensor::ones([2], DType::F64, a.device())?, SolveOptions::default);
    for (_, solve) in SOLVERS {
        let short = unconverged(solve(&a, &b, options().max_iterations(1)));
        assert_stops_the_gradient(&short.iterate, &leaf);
        assert_stops_the_gradient(
            &solve(&|x: &Tensor| Ok(x.detach() * 2), &leaf, options())?.x,
            &leaf,
        );
        assert_eq!(slope(&no_grad(|| solve(&a, &b, options()))?.x, &leaf)?, [1.0; 2]);
        // A solution depends on neither of these.
        let jacobi = Jacobi::new(&a)?;
        let x = solve(&plain, &b, options().guess(&leaf).preconditioner(&jacobi))?.x;
        assert_eq!(slope(&x, &leaf)?, [1.0; 2]);
    }
    assert_stops_the_gradient(&lsqr(&a, &b, options())?.x, &leaf);
    let recorded = BackwardOptions::default().create_graph(true);
    let [first] = cg(&a, &b, options())?.x.sum(..)?.grad([&leaf], recorded)?;
    assert_refused(slope(&first, &leaf), "no second derivative");
    Ok(())
}

#[test]
fn a_gradient_through_an_eigensolver_is_an_error() -> Result<()> {
    let (a, leaf) = tracked()?;
    let (start, options) = (Tensor::ones([2], DType::F64, a.device())?, EigenOptions::default);
    for operator in [&a as &dyn Operator, &|x: &Tensor| Ok(x * &leaf)] {
        let by_lanczos = lanczos(operator, &start, 1, Which::Largest, options())?;
        for pairs in [by_lanczos, power_iteration(operator, &start, options())?] {
            assert_stops_the_gradient(&pairs.values, &leaf);
            assert_stops_the_gradient(&pairs.vectors, &leaf);
        }
    }
    Ok(())
}

#[test]
fn a_preconditioner_gives_the_whole_gradient_or_an_error() -> Result<()> {
    let (a, leaf) = tracked()?;
    let ones = Tensor::ones([2], DType::F64, a.device())?;
    assert_eq!(slope(&Jacobi::new(&a)?.apply(&ones)?, &leaf)?, [0.75, 0.9375]);
    assert_stops_the_gradient(&Ilu0::new(&a)?.apply(&ones)?, &leaf);
    assert_stops_the_gradient(&Ic0::new(&a)?.apply(&ones)?, &leaf);
    assert_eq!(slope(&no_grad(|| Ilu0::new(&a))?.apply(&leaf)?, &leaf)?, [1.5, 1.25]);
    Ok(())
}
