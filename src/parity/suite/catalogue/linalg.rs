//! Dense linear algebra. The matrices are well-conditioned, with pivots and eigenvalues far apart, so
//! that right answers agree element by element.

use super::prelude::*;
use crate::Generator;
use crate::fft::Complex;
use crate::linalg::{self, Basis, MatrixNorm, Triangle};

const REALS: &[DType] = &[F32, F64];

/// Small elements, to which the samples add a diagonal.
fn noise<const N: usize>(shape: [usize; N]) -> Input {
    let size = 1.0 / shape[N - 2].max(shape[N - 1]) as f64;
    between(-size, size, shape)
}

/// `x` with a diagonal that rises from 2 by `step`.
fn dominant(x: &Tensor, step: f64) -> Result<Tensor> {
    let _call = x.enter("dominant")?;
    let (row, column) = (x.coordinates(x.axis(-2)?)?, x.coordinates(x.axis(-1)?)?);
    row.eq(column).if_else(x + row.to_dtype(x.dtype()) * step + 2.0, x).checked()
}

/// The same with its rows reversed, so that they have to be swapped.
fn regular(x: &Tensor) -> Result<Tensor> {
    dominant(x, 0.0)?.flip(-2)
}

fn symmetric(x: &Tensor, step: f64) -> Result<Tensor> {
    dominant(&((x + x.transpose(-2, -1)?) * 0.5), step)
}

pub fn records() -> Vec<Record> {
    let (square, tall, sides) = (|| noise([2, 5, 5]), || noise([2, 5, 3]), || real([2, 5, 3]));
    let lu = |a: Input| sample!(a = a => <[_; 3]>::from(linalg::lu(&regular(&a)?)?));
    let cholesky = |a: Input| sample!(a = a => linalg::cholesky(&symmetric(&a, 0.0)?));
    let qr = |a: Input| sample!(a = a => linalg::qr(&dominant(&a, 0.0)?, Basis::Reduced));
    let eigh = |a: Input| sample!(a = a => linalg::eigh(&symmetric(&a, 1.0)?));
    let svd = |a: Input| sample!(a = a => <[_; 3]>::from(linalg::svd(&dominant(&a, 1.0)?, Basis::Reduced)?));
    let triangular = |a: Input, b: Input, triangle| {
        sample!(a = a, b = b => {
            linalg::solve_triangular(&dominant(&a, 0.0)?, &b, triangle)
        }; triangle)
    };
    // The ops that take these have no second derivatives, which floats would be checked for.
    let whole = || between(0, 9, [2, 4, 4]).of(I32);
    let general = |a: &Tensor| dominant(&(a / 32.0), 1.0);
    let complex = |a: &Tensor| Complex::new(&dominant(a, 1.0)?, &a.flip(-1)?);
    let once = |name, sample: Sample| composed(name, Near(256), sample.once());
    vec![
        op("linalg::lu", REALS, Near(64), [lu(square()).briefly()])
            .and([[2, 33, 70], [1, 300, 65], [3, 1, 1]].map(|shape| lu(noise(shape)).once()))
            .and([[37, 3, 3], [3, 32, 19], [5, 7, 13]].map(|shape| lu(noise(shape)).once())),
        op("linalg::cholesky", REALS, Near(64), [cholesky(square()).briefly()]).and([
            cholesky(noise([2, 99, 99])).once(),
            cholesky(noise([3, 31, 31])).once(),
            sample!(a = square() => linalg::cholesky(&-symmetric(&a, 0.0)?)).refused("pivot 0"),
        ]),
        op("linalg::qr", REALS, Near(64), [qr(tall()).briefly(), qr(noise([2, 70, 35])).once()]),
        op(
            "linalg::solve_triangular",
            REALS,
            Near(64),
            [triangular(square(), sides(), Triangle::Lower).briefly()],
        )
        .and([
            triangular(noise([2, 70, 70]), real([2, 70, 67]), Triangle::Upper).once(),
            triangular(noise([9, 16, 16]), real([9, 16, 11]), Triangle::UnitLower).once(),
            triangular(noise([33, 33]), real([33]), Triangle::UnitLower).once(),
        ]),
        once(
            "linalg::solve",
            sample!(a = square(), b = sides() => linalg::solve(&regular(&a)?, &b)),
        ),
        once("linalg::inv", sample!(a = square() => linalg::inv(&regular(&a)?))),
        once("linalg::det", sample!(a = square() => linalg::det(&regular(&a)?))),
        once("linalg::slogdet", sample!(a = square() => linalg::slogdet(&regular(&a)?))),
        once(
            "linalg::lu_factor",
            sample!(a = square() => linalg::lu_factor(&regular(&a)?).map(|lu| [lu.packed(), lu.order()].map(Tensor::clone))),
        ),
        once(
            "linalg::lu_solve",
            sample!(a = square(), b = sides() => linalg::lu_solve(&linalg::lu_factor(&regular(&a)?)?, &b)),
        ),
        once(
            "linalg::cholesky_solve",
            sample!(a = square(), b = sides() => linalg::cholesky_solve(&b, &dominant(&a, 0.0)?)),
        ),
        op(
            "linalg::eigh",
            REALS,
            Near(256),
            [eigh(square()).once(), eigh(noise([9, 5, 5])).once()],
        ),
        once("linalg::eigvalsh", sample!(a = square() => linalg::eigvalsh(&symmetric(&a, 1.0)?))),
        op("linalg::svd", REALS, Near(256), [svd(tall()).once(), svd(noise([9, 5, 5])).once()]),
        once("linalg::svdvals", sample!(a = tall() => linalg::svdvals(&dominant(&a, 1.0)?))),
        once(
            "linalg::lstsq",
            sample!(a = tall(), b = sides() => linalg::lstsq(&dominant(&a, 1.0)?, &b, None)?.solution),
        ),
        once("linalg::pinv", sample!(a = tall() => linalg::pinv(&dominant(&a, 1.0)?, None))),
        once(
            "linalg::matrix_rank",
            sample!(a = tall() => linalg::matrix_rank(&dominant(&a, 1.0)?, Some(0.62))),
        ),
        once("linalg::matrix_exp", sample!(a = square() => linalg::matrix_exp(&(a * 3.0)))),
        once(
            "linalg::matrix_power",
            sample!(a = square() => linalg::matrix_power(&regular(&a)?, 3)),
        ),
        once("linalg::eig", sample!(a = whole() => linalg::eig(&general(&a)?)?.1.to_interleaved())),
        once(
            "linalg::eigvals",
            sample!(a = whole() => linalg::eigvals(&general(&a)?)?.to_interleaved()),
        ),
        once(
            "linalg::nmf",
            sample!(a = whole() => linalg::nmf(&general(&a)?, 2, 3, &Generator::new(0))),
        ),
        once(
            "Complex::solve",
            sample!(a = square() => complex(&a)?.solve(&Complex::from(&a))?.to_interleaved()),
        ),
        once("Complex::eigh", sample!(a = whole() => complex(&general(&a)?)?.eigh()?.0)),
        once("Complex::svd", sample!(a = whole() => complex(&general(&a)?)?.svd()?.1)),
        once("linalg::vector_norm", sample!(x = sides() => linalg::vector_norm(&x, 2, [1, 2]))),
        once(
            "linalg::matrix_norm",
            sample!(a = sides() => linalg::matrix_norm(&a, MatrixNorm::One)),
        ),
    ]
}
