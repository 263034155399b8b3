//! What is not differentiable takes tracked inputs, and refuses a backward pass.

use twinsor::no_grad;
use twinsor::sparse::{EigenOptions, Ic0, Ilu0, Jacobi, Which, lanczos, power_iteration};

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
fn a_gradient_through_a_solver_is_an_error() -> Result<()> {
    let ((a, leaf), plain) = (tracked()?, Triplets::diagonal([2.0, 4.0]).on_cpu());
    let (b, options) = (Tensor::ones([2], DType::F64, a.device())?, SolveOptions::default);
    for (_, solve) in SOLVERS {
        for operator in [&a as &dyn Operator, &a.to_dense()?, &|x: &Tensor| Ok(x * &leaf)] {
            assert_stops_the_gradient(&solve(operator, &b, options())?.x, &leaf);
            let short = unconverged(solve(operator, &b, options().max_iterations(1)));
            assert_stops_the_gradient(&short.iterate, &leaf);
            assert_eq!(slope(&no_grad(|| solve(operator, &b, options()))?.x, &leaf)?, [1.0; 2]);
        }
        assert_stops_the_gradient(&solve(&plain, &leaf, options())?.x, &leaf);
        // A solution depends on neither of these.
        let jacobi = Jacobi::new(&a)?;
        let x = solve(&plain, &b, options().guess(&leaf).preconditioner(&jacobi))?.x;
        assert_eq!(slope(&x, &leaf)?, [1.0; 2]);
    }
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
