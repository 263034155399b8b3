//! Divide and conquer on one tridiagonal or bidiagonal matrix, on the host and in f64: Cuppen's method for
//! eigenvalues, and Gu and Eisenstat's for singular values.
//!
//! A [`Merge`] needs only the first and the last element of its halves' vectors. So the host never forms large
//! vectors, and its work grows with the square of the size. It gives them as products, which the device multiplies out.

use std::ops::Range;

use super::merge::{Merge, Side};
use super::threads::Threads;
use crate::Result;
use crate::linalg::batch::power_of_two;

/// The most vectors that the host multiplies out.
const MOST_ON_HOST: usize = 64;

/// What stands beside the diagonal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The same on both sides.
    Tridiagonal,
    /// One line above it.
    Bidiagonal,
}

/// A matrix whose elements are finite, and the vectors that are wanted of it.
pub struct Band<'a> {
    pub kind: Kind,
    pub diagonal: &'a [f64],
    pub beside: &'a [f64],
    pub sides: &'a [Side],
}

/// What is known of some rows of a band. Bidiagonal rows that are not the last are wide: they have one more
/// column, and a null vector after their other right vectors.
#[derive(Default)]
pub struct Solution {
    /// The eigenvalues or the singular values, in rising order.
    pub values: Vec<f64>,
    /// For each side that is wanted.
    pub vectors: Vec<Vectors>,
    /// The first and the last element of each right vector.
    ends: Vec<[f64; 2]>,
}

/// A square with a vector in each row: `mixture` times the block diagonal of the `parts`, if there are any.
#[derive(Default)]
pub struct Vectors {
    pub size: usize,
    pub mixture: Vec<f64>,
    pub parts: Vec<Vectors>,
}

impl Band<'_> {
    /// About the divisions that so many rows take.
    pub fn work(rows: usize) -> usize {
        rows * (24 * rows + 1024)
    }

    pub fn solve(&self, rows: Range<usize>, threads: Threads) -> Result<Solution> {
        let is_bidiagonal = self.kind == Kind::Bidiagonal;
        if rows.len() + usize::from(is_bidiagonal) == 1 {
            return Ok(self.leaf(rows));
        }
        // A bidiagonal matrix is cut by taking a row out, and a tridiagonal one by taking off a term of rank one.
        let cut = rows.start + rows.len() / 2;
        let ranges = [rows.start..cut, cut + usize::from(is_bidiagonal)..rows.end];
        let solve = |half: usize| self.solve(ranges[half].clone(), threads.shared_by(2));
        let mut halves = threads.map(2, Self::work(rows.len() / 2), &solve)?;
        let (merge, unit) = self.merge(cut, [&halves[0], &halves[1]], threads)?;

        let ends = [0, 1].map(|end| {
            let own = |half: usize| {
                halves[half].ends.iter().map(move |ends| if half == end { ends[end] } else { 0.0 })
            };
            own(0).chain(own(1)).collect()
        });
        let ends =
            if rows.len() < self.diagonal.len() { merge.ends(ends, threads)? } else { Vec::new() };
        let vectors = self.sides.iter().enumerate().map(|(place, &side)| {
            let [first, second] =
                [0, 1].map(|half| std::mem::take(&mut halves[half].vectors[place]));
            let parts = match side {
                Side::Left => vec![first, Vectors::unit(1), second],
                Side::Right => vec![first, second],
            };
            Ok(Vectors::product(merge.mixture(side, threads)?, parts))
        });
        let vectors = vectors.collect::<Result<_>>()?;
        Ok(Solution {
            values: merge.values.iter().map(|value| value * unit).collect(),
            vectors,
            ends,
        })
    }

    /// One row of a tridiagonal matrix that has been cut on both sides, or no row of a bidiagonal one.
    fn leaf(&self, rows: Range<usize>) -> Solution {
        let columns = usize::from(rows.start < self.diagonal.len());
        let link = |line: Option<usize>| {
            line.and_then(|line| self.beside.get(line)).map_or(0.0, |x| x.abs())
        };
        let unit = |&side: &Side| Vectors::unit(if side == Side::Left { 0 } else { columns });
        Solution {
            values: rows
                .map(|row| self.diagonal[row] - link(row.checked_sub(1)) - link(Some(row)))
                .collect(),
            vectors: self.sides.iter().map(unit).collect(),
            ends: vec![[1.0; 2]; columns],
        }
    }

    /// Joins the halves on either side of the `cut`, in units of a power of two. Gives that, too.
    fn merge(
        &self,
        cut: usize,
        [first, second]: [&Solution; 2],
        threads: Threads,
    ) -> Result<(Merge, f64)> {
        let (middle, links) = match self.kind {
            Kind::Tridiagonal => (None, [self.beside[cut - 1].abs(), self.beside[cut - 1]]),
            Kind::Bidiagonal => (
                Some(first.values.len()),
                [self.diagonal[cut], self.beside.get(cut).copied().unwrap_or(0.0)],
            ),
        };
        let mut diagonal = [&first.values, middle.map(|_| 0.0).as_slice(), &second.values].concat();
        let unit = power_of_two(
            diagonal.iter().chain(&links).fold(f64::MIN_POSITIVE, |most, x| x.abs().max(most)),
        );
        diagonal.iter_mut().for_each(|element| *element /= unit);
        let [above, below] = links.map(|link| match self.kind {
            Kind::Tridiagonal => (link.abs() / unit).sqrt().copysign(link),
            Kind::Bidiagonal => link / unit,
        });
        let z = first
            .ends
            .iter()
            .map(|ends| above * ends[1])
            .chain(second.ends.iter().map(|ends| below * ends[0]));
        Ok((Merge::new(&diagonal, z.collect(), middle, threads)?, unit))
    }
}

impl Vectors {
    /// The identity of `size` 0 or 1.
    fn unit(size: usize) -> Self {
        Self { size, mixture: vec![1.0; size], parts: Vec::new() }
    }

    fn product(mixture: Vec<f64>, parts: Vec<Self>) -> Self {
        let size = parts.iter().map(|part| part.size).sum();
        if size > MOST_ON_HOST {
            return Self { size, mixture, parts };
        }
        let (mut product, mut start) = (vec![0.0; size * size], 0);
        for part in parts.iter().filter(|part| part.size > 0) {
            for (row, shares) in product.chunks_mut(size).zip(mixture.chunks(size)) {
                for (share, line) in shares[start..].iter().zip(part.mixture.chunks(part.size)) {
                    row[start..]
                        .iter_mut()
                        .zip(line)
                        .for_each(|(sum, element)| *sum += share * element);
                }
            }
            start += part.size;
        }
        Self { size, mixture: product, parts: Vec::new() }
    }
}
