//! Diagonalising a batch of tridiagonal or bidiagonal matrices. The host divides and conquers each [`Band`], and
//! the device multiplies out the vectors.

mod band;
mod merge;
mod secular;
mod threads;

use twinsor_core::raw::Indices;

pub use self::band::Kind;
use self::band::{Band, Vectors};
use self::merge::Side;
use self::threads::Threads;
use super::batch::transposed;
use crate::real::{download, upload};
use crate::{Keep, Result, Tensor};

/// The eigenvalues of bands in rising order, or their singular values in falling order.
pub struct Spectrum {
    /// `[batch, size]`.
    pub values: Tensor,
    /// `[batch, size, size]`, a vector in each column: the eigenvectors, or the left and then the right
    /// singular vectors. There are none unless they were asked for.
    pub vectors: Vec<Tensor>,
}

impl Spectrum {
    /// Of the bands that have `diagonal` and `beside`, and are not empty.
    pub fn of(kind: Kind, [diagonal, beside]: [&Tensor; 2], vectors: bool) -> Result<Self> {
        let (batch, size) = (diagonal.shape()[0], diagonal.shape()[1]);
        let sides: &[Side] = match (vectors, kind) {
            (false, _) => &[],
            (true, Kind::Tridiagonal) => &[Side::Right],
            (true, Kind::Bidiagonal) => &[Side::Left, Side::Right],
        };
        let (elements, threads) =
            (download(&Tensor::cat(&[diagonal, beside], 1)?)?, Threads::all());
        let solutions = threads.map(batch, Band::work(size), &|number| {
            let (diagonal, beside) =
                elements[number * (2 * size - 1)..][..2 * size - 1].split_at(size);
            Band { kind, diagonal, beside, sides }.solve(0..size, threads.shared_by(batch))
        })?;

        let ordered = |x: Tensor| if kind == Kind::Bidiagonal { x.flip(1) } else { Ok(x) };
        let values: Vec<_> =
            solutions.iter().flat_map(|solution| &solution.values).copied().collect();
        let values =
            ordered(upload(&values, &[batch, size], diagonal.dtype(), diagonal.device())?)?;
        let vectors = (0..sides.len()).map(|side| {
            let all: Vec<_> = solutions.iter().map(|solution| &solution.vectors[side]).collect();
            transposed(&ordered(multiplied_out(&all, diagonal)?)?)
        });
        Ok(Self { values, vectors: vectors.collect::<Result<_>>()? })
    }
}

/// `[batch, 1, columns]`: the sign of the largest element of each column. A vector's own sign would hang
/// on the method, and on rounding.
pub fn leading_signs(vectors: &Tensor) -> Result<Tensor> {
    Ok(vectors.gathered(1, &vectors.abs().argmax(Keep(1))?, Indices::Trusted)?.sign())
}

/// The squares that `all` stand for, in the dtype and on the device of `like`. Bands of one size are cut alike.
fn multiplied_out(all: &[&Vectors], like: &Tensor) -> Result<Tensor> {
    let Vectors { size, parts, .. } = all[0];
    let send = |elements: &[f64]| {
        upload(elements, &[all.len(), *size, *size], like.dtype(), like.device())
    };
    let mixture = match all {
        [only] => send(&only.mixture)?,
        _ => send(&all.iter().map(|it| &it.mixture[..]).collect::<Vec<_>>().concat())?,
    };
    if parts.is_empty() {
        return Ok(mixture);
    }
    let (mut blocks, mut start) = (Vec::new(), 0);
    for (place, part) in parts.iter().enumerate() {
        let (shares, own) =
            (mixture.narrow(2, start, part.size)?, all.iter().map(|it| &it.parts[place]));
        // A part of one line is the middle row of a bidiagonal matrix, which is its own vector.
        blocks.push(match part.size {
            1 => shares,
            _ => shares.matmul(&multiplied_out(&own.collect::<Vec<_>>(), like)?)?,
        });
        start += part.size;
    }
    Tensor::cat(&blocks, 2)
}
