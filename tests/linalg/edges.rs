//! Refusals, extreme values, empty tensors, and what a batch costs.

use twinsor::linalg::{self, Basis, MatrixNorm, Triangle};
use twinsor::{DType, Device, Error, Result, Tensor, s};

use crate::common::on_each_device;
use crate::matrices::{from_fn, identity, placed, random, transposed};

#[track_caller]
fn assert_refused<T>(result: Result<T>, start: &str) {
    let error = result.err().expect("it was not refused");
    assert!(error.to_string().starts_with(start), "{error}");
    assert!(error.details().location().unwrap().file().ends_with("edges.rs"), "{error}");
}

/// Six identities, of which `[1, 2]` has `value` at the end of row 33, on the diagonal.
fn spoiled(value: f64, device: &Device) -> Result<Tensor> {
    let mut batch = identity(35).broadcast_to([2, 3, 35, 35])?;
    batch.assign(s![1, 2, 33, 33], value)?;
    Ok(placed(&batch, DType::F32, device))
}

#[test]
fn an_error_names_the_matrix_and_the_pivot() {
    on_each_device(|device| {
        let (a, b) = (spoiled(0.0, device)?, placed(&random([35]), DType::F32, device));
        let singular = "matrix [1, 2] of the batch is singular: pivot 33 is 0";
        assert_refused(linalg::solve(&a, &b), &format!("linalg::solve: {singular}"));
        assert_refused(linalg::inv(&a), &format!("linalg::inv: {singular}"));
        assert_refused(linalg::lu_factor(&a), &format!("linalg::lu_factor: {singular}"));
        let triangular = linalg::solve_triangular(&a, &b, Triangle::Upper);
        assert_refused(triangular, &format!("linalg::solve_triangular: {singular}"));
        assert!(matches!(linalg::inv(&a), Err(Error::Numerical(_))));
        assert_eq!(linalg::det(&a)?.to_vec::<f32>()?, [1.0, 1.0, 1.0, 1.0, 1.0, 0.0]);
        let (sign, logarithm) = linalg::slogdet(&a)?;
        assert_eq!(
            [sign.to_vec::<f32>()?[5], logarithm.to_vec::<f32>()?[5]],
            [0.0, f32::NEG_INFINITY]
        );

        for value in [0.0, -1.0, f64::NAN, f64::INFINITY] {
            let start =
                "linalg::cholesky: matrix [1, 2] of the batch is not positive definite: pivot 33";
            assert_refused(linalg::cholesky(&spoiled(value, device)?), start);
        }
        Ok(())
    });
}

#[test]
fn values_that_are_not_finite() {
    on_each_device(|device| {
        for value in [f64::NAN, f64::INFINITY] {
            // Above the diagonal it reaches a pivot only by way of a product with 0.
            let a =
                from_fn([35; 2], |i, j| if (i, j) == (1, 34) { value } else { f64::from(i == j) });
            let a = placed(&a, DType::F32, device);
            assert_refused(linalg::inv(&a), "linalg::inv: the matrix holds a NaN or an infinity");
            assert_refused(
                linalg::svdvals(&a),
                "linalg::svdvals: the matrix holds a NaN or an infinity",
            );
            assert_refused(linalg::eigh(&transposed(&a)), "linalg::eigh: the matrix holds a NaN");
            assert!(linalg::det(&a)?.to_scalar::<f32>()?.is_nan());
            assert!(
                linalg::qr(&a, Basis::Reduced)?.1.to_vec::<f32>()?.iter().any(|x| !x.is_finite())
            );

            // These read the lower triangle alone.
            assert_eq!(
                linalg::cholesky(&a)?.to_vec::<f32>()?,
                identity(35).to_dtype(DType::F32).to_vec::<f32>()?
            );
            assert_eq!(linalg::eigvalsh(&a)?.to_vec::<f32>()?, [1.0; 35]);
            let ones = Tensor::from_slice(&[1.0f32; 35], [35], device)?;
            assert_eq!(
                linalg::solve_triangular(&a, &ones, Triangle::Lower)?.to_vec::<f32>()?,
                [1.0; 35]
            );
        }
        Ok(())
    });
}

#[test]
fn a_determinant_outlives_its_partial_products() -> Result<()> {
    let det = |diagonal: &[f32]| {
        let diagonal = Tensor::from_slice(diagonal, [diagonal.len()], &Device::cpu())?;
        linalg::det(&diagonal.to_dtype(DType::F64).pow(8).diag(0)?)?.to_scalar::<f64>()
    };
    assert!((det(&[1e30, 1e30, 1e-30, 1e-30])? - 1.0).abs() < 1e-5);
    assert_eq!(det(&[1e30, 1e30, 0.0])?, 0.0);
    assert_eq!(det(&[1e30, 1e30])?, f64::INFINITY);
    Ok(())
}

#[test]
fn empty_matrices_and_batches() -> Result<()> {
    for (batch, m, n) in [(2, 0, 0), (0, 3, 3), (2, 3, 0), (2, 0, 3)] {
        let (a, k) = (Tensor::zeros([batch, m, n], DType::F32, &Device::cpu())?, m.min(n));
        let shapes = |results: &[Tensor]| -> Result<Vec<_>> {
            results.iter().map(|x| x.check().map(|()| x.shape()[1..].to_vec())).collect()
        };
        let svd = <[_; 3]>::from(linalg::svd(&a, Basis::Complete)?);
        assert_eq!(shapes(&svd)?, [vec![m, m], vec![k], vec![n, n]]);
        assert_eq!(shapes(&<[_; 2]>::from(linalg::qr(&a, Basis::Complete)?))?, [[m, m], [m, n]]);
        assert_eq!(shapes(&<[_; 3]>::from(linalg::lu(&a)?))?, [[m, m], [m, k], [k, n]]);
        let fit = linalg::lstsq(&a, &Tensor::ones([m], DType::F32, a.device())?, None)?;
        assert_eq!(fit.solution.to_vec::<f32>()?, vec![0.0; batch * n]);
        assert_eq!(fit.residuals.to_vec::<f32>()?, vec![m as f32; batch]);
        assert_eq!(fit.rank.to_vec::<i32>()?, vec![0; batch]);
        assert_eq!(linalg::matrix_norm(&a, MatrixNorm::Two)?.to_vec::<f32>()?, vec![0.0; batch]);
        if m == n {
            assert_eq!(shapes(&<[_; 2]>::from(linalg::eigh(&a)?))?, [vec![n], vec![n, n]]);
            assert_eq!(shapes(&[linalg::inv(&a)?, linalg::cholesky(&a)?])?, [[n, n]; 2]);
            assert_eq!(linalg::det(&a)?.to_vec::<f32>()?, vec![1.0; batch]);
        }
    }
    Ok(())
}

#[test]
fn arguments_that_do_not_fit() -> Result<()> {
    let (a, b) = (random([2, 3, 3]), random([4, 3, 1]));
    assert_refused(linalg::det(&random([3])), "linalg::det: needs matrices, not [3]");
    assert_refused(linalg::inv(&random([2, 3])), "linalg::inv: needs square matrices, not [2, 3]");
    assert_refused(
        linalg::solve(&a, &b),
        "linalg::solve: batch sizes differ: [2, 3, 3] and [4, 3, 1]",
    );
    assert_refused(linalg::solve(&a, &random([4])), "linalg::solve: the numbers of rows differ");
    assert_refused(linalg::pinv(&a, Some(-1.0)), "linalg::pinv: the tolerance -1 is negative");
    assert!(matches!(linalg::inv(&a.to_dtype(DType::F16)), Err(Error::DType(_))));
    assert_eq!(linalg::solve(&a.to_dtype(DType::F32), &random([3]))?.dtype(), DType::F64);
    Ok(())
}

#[test]
fn a_batch_takes_the_launches_of_one_matrix() {
    on_each_device(|device| {
        let launches = |batch: usize| {
            let a = random([batch, 5, 5]);
            let a = placed(&(a.matmul(&transposed(&a))? + identity(5)), DType::F32, device);
            let before = device.stats().launches;
            let (svd, eigh) = (linalg::svd(&a, Basis::Reduced)?, linalg::eigh(&a)?);
            let results =
                [linalg::inv(&a)?, linalg::cholesky(&a)?, linalg::det(&a)?, svd.0, eigh.1];
            results.iter().try_for_each(Tensor::realize)?;
            Result::Ok(device.stats().launches - before)
        };
        let (few, many) = (launches(2)?, launches(1000)?);
        // A reduction over the whole batch may take a second launch.
        assert!(many <= few + 4, "{many} launches against {few}");
        Ok::<_, Error>(())
    });
}
