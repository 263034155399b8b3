//! Decompositions with complex results, by what they must satisfy, and the non-negative one.

use twinsor::fft::Complex;
use twinsor::{DType, Device, Generator, Result, Tensor, linalg};

fn noise(shape: &[usize], seed: u64) -> Result<Tensor> {
    Tensor::randn(shape, DType::F64, &Device::cpu(), &Generator::new(seed))
}

fn complex_noise(shape: &[usize]) -> Result<Complex> {
    Complex::new(&noise(shape, 0)?, &noise(shape, 1)?)
}

fn eye(order: usize) -> Result<Tensor> {
    Tensor::eye(order, order, DType::F64, &Device::cpu())
}

#[track_caller]
fn assert_small(z: Complex, bound: f64) {
    let sizes = z.abs().to_vec::<f64>().unwrap();
    assert!(sizes.iter().all(|&size| size <= bound), "{:e}", sizes.into_iter().fold(0.0, f64::max));
}

#[track_caller]
fn assert_orthonormal(columns: &Complex) -> Result<()> {
    assert_small(columns.adjoint()?.matmul(columns)? - eye(columns.real().size(-1)?)?, 1e-13);
    Ok(())
}

#[test]
fn hermitian_matrices_have_orthonormal_vectors_even_where_values_repeat() -> Result<()> {
    let hermitian = |shape: &[usize]| complex_noise(shape).and_then(|z| Ok(z.adjoint()? + z));
    let column = complex_noise(&[6, 1])?;
    let repeated = column.matmul(&column.adjoint()?)? + eye(6)?;
    for a in [
        hermitian(&[2, 17, 17])?,
        hermitian(&[1, 1])?,
        hermitian(&[0, 0])?,
        repeated,
        Complex::from(&eye(3)?),
    ] {
        let (values, vectors) = a.map(|part| part.tril(0))?.eigh()?;
        assert_orthonormal(&vectors)?;
        assert_small(a.matmul(&vectors)? - &vectors * values.unsqueeze(-2)?, 1e-12);
    }
    Ok(())
}

#[test]
fn a_complex_svd_gives_its_matrix_back() -> Result<()> {
    let deficient = complex_noise(&[7, 2])?.matmul(&complex_noise(&[2, 5])?)?;
    let shapes: [&[usize]; 4] = [&[2, 13, 7], &[4, 9], &[1, 1], &[3, 0]];
    for a in shapes
        .map(|shape| complex_noise(shape).unwrap())
        .into_iter()
        .chain([&deficient * 0.0, deficient])
    {
        let (left, values, right) = a.svd()?;
        assert_orthonormal(&left)?;
        assert_orthonormal(&right.adjoint()?)?;
        assert_small((left * values.unsqueeze(-2)?).matmul(&right)? - a, 1e-12);
    }
    Ok(())
}

#[test]
fn general_eigenpairs_have_small_residuals() -> Result<()> {
    // A cycle defeats the usual shifts, and a Jordan block has one vector.
    let (cycle, jordan) = (eye(6)?.roll(1, 0)?, eye(5)?.roll(1, 1)?.triu(0)? + eye(5)?);
    let turns = eye(2)?.kron(&Tensor::new([[0.0, -1.0], [1.0, 0.0]], &Device::cpu())?)?;
    let others = [
        noise(&[3, 40, 40], 0)?,
        noise(&[2, 2, 2], 1)?,
        noise(&[1, 1], 2)?,
        eye(0)?,
        eye(3)? * 0.0,
    ];
    for a in [cycle, jordan, turns].into_iter().chain(others) {
        for scale in [1.0, 1e-200] {
            let (values, vectors) = linalg::eig(&(&a * scale))?;
            let scaled = values.map(|part| (part / scale).unsqueeze(-2))?;
            assert_small(Complex::from(&a).matmul(&vectors)? - &vectors * scaled, 1e-12);
            assert_small(Complex::from(&(vectors.abs().norm(2, -2)? - 1.0)), 1e-14);
            assert_small(values.sum(-1)? / scale - a.diagonal(0, -2, -1)?.sum(-1)?, 1e-12);
        }
    }
    let error = linalg::eig(&(noise(&[2, 1, 1], 0)? / 0.0)).unwrap_err().to_string();
    assert!(error.contains("matrix [0] of the batch holds a NaN or an infinity"), "{error}");
    Ok(())
}

#[test]
fn balancing_keeps_the_values_of_a_badly_scaled_matrix() -> Result<()> {
    let (a, scales) =
        (noise(&[6, 6], 0)?, (Tensor::arange(0, 6, 1, DType::F64, &Device::cpu())? * 9.0).exp2());
    assert_small(
        linalg::eigvals(&(&a * &scales / scales.unsqueeze(1)?))? - linalg::eigvals(&a)?,
        1e-12,
    );
    Ok(())
}

#[test]
fn complex_vectors_refuse_a_gradient() -> Result<()> {
    let a = noise(&[3, 3], 0)?.requires_grad();
    for vectors in [linalg::eig(&a)?.1, Complex::from(&a).eigh()?.1, Complex::from(&a).svd()?.0] {
        let error = (vectors.abs() * &a).sum(..)?.backward().unwrap_err().to_string();
        assert!(error.contains("are not differentiable"), "{error}");
    }
    Ok(())
}

#[test]
fn non_negative_factors_near_their_matrix() -> Result<()> {
    let a = noise(&[2, 12, 3], 0)?.relu().matmul(&noise(&[2, 3, 9], 1)?.relu())? * 1e-30;
    let error = |iterations| {
        let (w, h) = linalg::nmf(&a, 3, iterations, &Generator::new(0))?;
        assert!(w.ge(0).all(..)?.to_scalar::<bool>()? && h.ge(0).all(..)?.to_scalar::<bool>()?);
        ((w.matmul(&h)? - &a).norm(2, ..)? / a.norm(2, ..)?).to_scalar::<f64>()
    };
    let errors = [error(1)?, error(2)?, error(20)?, error(300)?];
    assert!(errors.is_sorted_by(|a, b| b < a) && errors[3] < 0.01, "{errors:?}");
    assert!(
        linalg::nmf(&-a, 3, 1, &Generator::new(0)).unwrap_err().to_string().contains("negative")
    );
    Ok(())
}
