//! The ratios by which LAPACK's tests judge a result: a residual in the 1-norm, over the size of the
//! problem, the norm of its data and the unit roundoff. Each function gives one for each matrix.

use twinsor::linalg::{self, Basis, Triangle};
use twinsor::{Result, Tensor};

use crate::matrices::{epsilon, identity, on_host, transposed};

/// LAPACK's own threshold.
pub const LIMIT: f64 = 30.0;

pub type Residual = fn(&Tensor) -> Result<Tensor>;

/// Those that take any matrix.
pub const GENERAL: [(&str, Residual); 4] = [("lu", lu), ("qr", qr), ("svd", svd), ("lstsq", lstsq)];

/// Those that take a regular one.
pub const REGULAR: [(&str, Residual); 2] = [("solve", solve), ("inv", inv)];

fn norm(a: &Tensor) -> Result<Tensor> {
    a.abs().sum(-2)?.amax(-1)
}

/// The norm of `difference`, over `scale` times the longer side and the roundoff of `a`.
fn ratio(difference: Tensor, scale: &Tensor, a: &Tensor) -> Result<Tensor> {
    let (error, size) = (norm(&difference)?, a.size(-2)?.max(a.size(-1)?));
    Ok(error.eq(0).if_else(0, &error / scale / (size as f64 * epsilon(a.dtype()) / 2.0)))
}

fn restores(product: Tensor, a: &Tensor) -> Result<Tensor> {
    ratio(product - on_host(a), &norm(&on_host(a))?, a)
}

fn orthogonality(columns: &Tensor, a: &Tensor) -> Result<Tensor> {
    let ones = identity(columns.size(-1)?);
    ratio(transposed(columns).matmul(columns)? - &ones, &norm(&ones)?, a)
}

pub fn lu(a: &Tensor) -> Result<Tensor> {
    let [p, l, u] = <[_; 3]>::from(linalg::lu(a)?).map(|x| on_host(&x));
    assert!(
        l.abs().le(1.0 + 4.0 * epsilon(a.dtype())).all(..)?.to_scalar::<bool>()?,
        "a pivot is small"
    );
    restores(p.matmul(&l.matmul(&u)?)?, a)
}

pub fn cholesky(a: &Tensor) -> Result<Tensor> {
    let lower = on_host(&linalg::cholesky(a)?);
    assert!(lower.equal(&lower.tril(0)?)?);
    restores(lower.matmul(&transposed(&lower))?, a)
}

pub fn qr(a: &Tensor) -> Result<Tensor> {
    qr_with(a, Basis::Reduced)
}

pub fn qr_with(a: &Tensor, basis: Basis) -> Result<Tensor> {
    let [q, r] = <[_; 2]>::from(linalg::qr(a, basis)?).map(|x| on_host(&x));
    assert!(r.equal(&r.triu(0)?)?);
    Ok(restores(q.matmul(&r)?, a)?.maximum(orthogonality(&q, a)?))
}

pub fn eigh(a: &Tensor) -> Result<Tensor> {
    let [values, vectors] = <[_; 2]>::from(linalg::eigh(a)?).map(|x| on_host(&x));
    assert!(values.diff(-1)?.ge(0).all(..)?.to_scalar::<bool>()?, "the values do not rise");
    assert!(values.equal(&on_host(&linalg::eigvalsh(a)?))?);
    let symmetric = on_host(a).tril(0)? + transposed(&on_host(a).tril(-1)?);
    let product = (&vectors * values.unsqueeze(-2)?).matmul(&transposed(&vectors))?;
    Ok(ratio(product - &symmetric, &norm(&symmetric)?, a)?.maximum(orthogonality(&vectors, a)?))
}

pub fn svd(a: &Tensor) -> Result<Tensor> {
    svd_with(a, Basis::Reduced)
}

pub fn svd_with(a: &Tensor, basis: Basis) -> Result<Tensor> {
    let [u, s, vh] = <[_; 3]>::from(linalg::svd(a, basis)?).map(|x| on_host(&x));
    assert!(s.diff(-1)?.le(0).all(..)?.to_scalar::<bool>()?, "the values do not fall");
    assert!(s.ge(0).all(..)?.to_scalar::<bool>()?);
    let count = s.size(-1)?;
    let product = (u.narrow(-1, 0, count)? * s.unsqueeze(-2)?).matmul(&vh.narrow(-2, 0, count)?)?;
    Ok(restores(product, a)?
        .maximum(orthogonality(&u, a)?)
        .maximum(orthogonality(&transposed(&vh), a)?))
}

/// Right-hand sides that `a` can reach.
fn sides(a: &Tensor) -> Result<Tensor> {
    let mix = crate::matrices::random([a.size(-1)?, 3]);
    on_host(a).matmul(&mix)?.to_dtype(a.dtype()).to_device(a.device())
}

fn solves(a: &Tensor, x: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (matrix, x) = (on_host(a), on_host(x));
    ratio(matrix.matmul(&x)? - on_host(b), &(norm(&matrix)? * norm(&x)?), a)
}

pub fn solve(a: &Tensor) -> Result<Tensor> {
    let b = sides(a)?;
    solves(a, &linalg::solve(a, &b)?, &b)
}

pub fn inv(a: &Tensor) -> Result<Tensor> {
    solves(a, &linalg::inv(a)?, &identity(a.size(-1)?))
}

pub fn lstsq(a: &Tensor) -> Result<Tensor> {
    let b = sides(a)?;
    solves(a, &linalg::lstsq(a, &b, Some(epsilon(a.dtype())))?.solution, &b)
}

/// By the upper triangle of `a`, whose lower one must not be read.
pub fn solve_triangular(a: &Tensor) -> Result<Tensor> {
    let upper = on_host(a).triu(0)?.to_dtype(a.dtype()).to_device(a.device())?;
    let b = sides(&upper)?;
    solves(&upper, &linalg::solve_triangular(a, &b, Triangle::Upper)?, &b)
}
