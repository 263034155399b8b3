//! Eigenvalues and vectors of matrices that need not be symmetric. The host finds them.

use num_complex::Complex64;
use twinsor_core::{bail, ensure};

use super::batch::{Batch, diagonal, power_of_two, sizes};
use super::complex::{constant_vectors, moving_as};
use super::schur::{Schur, Square};
use crate::fft::Complex;
use crate::real::{download, upload};
use crate::stable_sort::StableSort;
use crate::{Result, Tensor};

/// The eigenvalues of general matrices, and their vectors as columns of norm 1. The host computes them, in f64, in a
/// time that grows with the cube of the order. For a symmetric matrix, [`eigh`](super::eigh) is far quicker.
///
/// The values are ordered by their real parts, and then by their imaginary ones. The largest element of each vector is
/// real and positive. The values have a gradient unless the matrix is defective, and the vectors have none.
///
/// # Errors
/// If the matrices are not square or not finite.
#[doc = example!([[0.0f32, -2.0], [2.0, 0.0]], "linalg::eig(&x)?.0", "[0. 0.] + i·[-2.  2.]")]
#[track_caller]
pub fn eig(a: &Tensor) -> Result<(Complex, Complex)> {
    let _call = a.enter("linalg::eig")?;
    let (batch, a) = Batch::of_square(a)?;
    let [mut values, vectors] = decompose(&batch, &a, true)?;
    let a = Complex::from(&a);
    if a.real().records() {
        let like = vectors.solve(&a.matmul(&vectors)?)?.map(diagonal)?;
        let part =
            |value: &Tensor, like: &Tensor| moving_as(value.clone(), &a, || Ok(like.clone()));
        values =
            Complex::new(&part(values.real(), like.real())?, &part(values.imag(), like.imag())?)?;
    }
    Ok((values.map(|part| batch.restore(part))?, constant_vectors(&vectors, &a, &batch)?))
}

/// The values of [`eig`] alone.
///
/// # Errors
/// As for [`eig`].
#[doc = example!([[3.0f32, 7.0], [0.0, 1.0]], "linalg::eigvals(&x)?.real()", "[1. 3.]")]
#[track_caller]
pub fn eigvals(a: &Tensor) -> Result<Complex> {
    let _call = a.enter("linalg::eigvals")?;
    if a.records() {
        return Ok(eig(a)?.0);
    }
    let (batch, a) = Batch::of_square(a)?;
    decompose(&batch, &a, false)?[0].map(|part| batch.restore(part))
}

/// The values, and the vectors if they are wanted.
fn decompose(batch: &Batch, a: &Tensor, with_vectors: bool) -> Result<[Complex; 2]> {
    let ([count, order, _], mut values, mut vectors) = (sizes(a), Vec::new(), Vec::new());
    for (position, elements) in download(a)?.chunks((order * order).max(1)).enumerate() {
        ensure!(
            elements.iter().all(|it| it.is_finite()),
            Numerical,
            "{} holds a NaN or an infinity",
            batch.name(position)
        );
        let largest = elements.iter().fold(f64::MIN_POSITIVE, |most, it| most.max(it.abs()));
        let unit = power_of_two(largest);
        let Some(schur) =
            Schur::of(Square { order, elements: elements.iter().map(|it| it / unit).collect() })
        else {
            bail!(Numerical, "the eigenvalues of {} did not converge", batch.name(position));
        };
        let mut found = Vec::from_iter(schur.values().into_iter().enumerate());
        found.stable_sort_by(|(_, a), (_, b)| a.re.total_cmp(&b.re).then(a.im.total_cmp(&b.im)));
        values.extend(found.iter().map(|(_, value)| value * unit));
        vectors.extend(
            found.iter().filter(|_| with_vectors).flat_map(|&(at, value)| schur.vector(at, value)),
        );
    }
    let uploaded = |numbers: &[Complex64], shape: &[usize]| {
        let part = |of: fn(&Complex64) -> f64| {
            upload(&Vec::from_iter(numbers.iter().map(of)), shape, a.dtype(), a.device())
        };
        Complex::new(&part(|it| it.re)?, &part(|it| it.im)?)
    };
    let rows = uploaded(&vectors, &[count, if with_vectors { order } else { 0 }, order])?;
    Ok([uploaded(&values, &[count, order])?, rows.map(Tensor::t)?])
}
