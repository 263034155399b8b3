//! Gradients against central differences, in f64 on the built-in CPU. The rules are composed of ops
//! that the other tests run on every device.

use twinsor::linalg::{self, Basis, MatrixNorm, Triangle};
use twinsor::{Result, Tensor};

use crate::matrices::{from_fn, identity, random, transposed};

/// Compares the slope of a weighted sum of the results of `function`, along one direction at `x`.
#[track_caller]
fn check<const N: usize>(
    x: &Tensor,
    function: impl Fn(&Tensor) -> Result<[Tensor; N]>,
) -> Result<()> {
    const STEP: f64 = 1e-6;
    let noise = |like: &Tensor, skip: usize| {
        random([like.numel() + skip]).narrow(0, skip, like.numel())?.reshape(like.shape())
    };
    let direction = noise(x, 1)?;
    for place in 0..N {
        let loss = |x: &Tensor| {
            let result = &function(x)?[place];
            (result * noise(result, 2)?).sum(..)
        };
        let leaf = x.requires_grad();
        let gradients = loss(&leaf)?.backward()?;
        let found: f64 = (gradients.get(&leaf).unwrap() * &direction).sum(..)?.to_scalar()?;
        let rise = loss(&(x + &direction * STEP))? - loss(&(x - &direction * STEP))?;
        let expected = rise.to_scalar::<f64>()? / (2.0 * STEP);
        let shape = x.shape();
        assert!(
            (found - expected).abs() < 1e-6 * expected.abs().max(1.0),
            "result {place} at {shape:?}: {found}, not {expected}"
        );
    }
    Ok(())
}

#[test]
fn of_factorisations() -> Result<()> {
    for shape in [[2, 4, 4], [2, 5, 3], [2, 3, 5], [1, 1, 1]] {
        let a = random(shape);
        check(&a, |a| linalg::lu(a).map(|(_, l, u)| [l, u]))?;
        check(&a, |a| linalg::qr(a, Basis::Reduced).map(<[_; 2]>::from))?;
        check(&a, |a| linalg::svd(a, Basis::Reduced).map(<[_; 3]>::from))?;
        check(&a, |a| Ok([linalg::svdvals(a)?, linalg::pinv(a, None)?]))?;
        check(&a, |a| {
            Ok([linalg::matrix_norm(a, MatrixNorm::Frobenius)?, linalg::vector_norm(a, -3, 1)?])
        })?;
    }
    Ok(())
}

#[test]
fn of_symmetric_matrices() -> Result<()> {
    let root = random([2, 4, 4]);
    let square = |root: &Tensor| Result::Ok(root.matmul(&transposed(root))? + identity(4));
    check(&root, |root| linalg::eigh(&square(root)?).map(<[_; 2]>::from))?;
    check(&root, |root| {
        Ok([linalg::eigvalsh(&square(root)?)?, linalg::cholesky(&square(root)?)?])
    })?;

    let leaf = square(&root)?.requires_grad();
    let gradients =
        (linalg::cholesky(&leaf)? * &root + linalg::eigh(&leaf)?.1).sum(..)?.backward()?;
    let gradient = gradients.get(&leaf).unwrap();
    assert!((gradient - transposed(gradient)).abs().amax(..)?.to_scalar::<f64>()? < 1e-12);
    Ok(())
}

#[test]
fn of_systems_whose_batches_broadcast() -> Result<()> {
    let (a, b) = (random([2, 1, 4, 4]) + identity(4) * 3.0, random([3, 4, 2]));
    let solutions = |a: &Tensor, b: &Tensor| {
        let by = |triangle| linalg::solve_triangular(a, b, triangle);
        let swapped = a.flip(-2)?;
        Ok([
            linalg::solve(&swapped, b)?,
            linalg::lu_solve(&linalg::lu_factor(&swapped)?, b)?,
            linalg::cholesky_solve(b, a)?,
            by(Triangle::Lower)?,
            by(Triangle::Upper)?,
            by(Triangle::UnitLower)?,
            by(Triangle::UnitUpper)?,
        ])
    };
    check(&a, |a| solutions(a, &b))?;
    check(&b, |b| solutions(&a, b))?;
    check(&random([2, 4, 4]), |a| Ok([linalg::inv(a)?, linalg::det(a)?, linalg::slogdet(a)?.1]))
}

#[test]
fn of_least_squares_of_any_rank() -> Result<()> {
    let fit = |a: &Tensor, b: &Tensor| {
        linalg::lstsq(a, b, Some(1e-9)).map(|fit| [fit.solution, fit.residuals])
    };
    for [rows, columns] in [[5, 3], [3, 5]] {
        let (a, b) = (random([2, rows, columns]), random([2, rows]));
        check(&a, |a| fit(a, &b))?;
        check(&b, |b| fit(&a, b))?;
        // The rank stays 2 as the factors move.
        let both = random([rows + columns, 2]);
        check(&both, |both| {
            fit(
                &both.narrow(0, 0, rows)?.matmul(&transposed(&both.narrow(0, rows, columns)?))?,
                &random([rows]),
            )
        })?;
    }
    Ok(())
}

#[test]
fn of_the_determinant_of_a_singular_matrix() -> Result<()> {
    let singular =
        from_fn([3; 2], |i, j| [[1.0, 2.0, 4.0], [2.0, 4.0, 8.0], [1.0, 0.0, 3.0]][i][j]);
    let batch =
        Tensor::stack(&[singular.flip(0)?, singular, random([3, 3]), identity(3) * 0.0], 0)?;
    assert_eq!(linalg::det(&batch)?.to_vec::<f64>()?[..2], [0.0; 2]);
    check(&batch, |a| Ok([linalg::det(a)?]))
}

#[test]
fn a_complete_qr_of_a_tall_matrix_has_none() -> Result<()> {
    let (q, _) = linalg::qr(&random([3, 2]).requires_grad(), Basis::Complete)?;
    let error = q.sum(..)?.backward().map(drop).unwrap_err();
    assert!(error.to_string().contains("has no gradient"), "{error}");
    Ok(())
}

#[test]
fn the_further_vectors_of_a_complete_svd_have_none() -> Result<()> {
    let a = random([3, 2]).requires_grad();
    let through = |basis, columns| {
        let gradients = linalg::svd(&a, basis)?.0.narrow(1, 0, columns)?.sum(..)?.backward()?;
        Ok::<_, twinsor::Error>(gradients.get(&a).unwrap().clone())
    };
    assert!(
        through(Basis::Complete, 2)?.allclose(through(Basis::Reduced, 2)?, Default::default())?
    );
    let error = through(Basis::Complete, 3).unwrap_err().to_string();
    assert!(error.contains("are not unique") && error.contains("`detach`"), "{error}");
    Ok(())
}
