//! Diagonalising a batch of [bands](super::band): the host finds the rotations, and the device applies
//! them to the vectors as matrix products.
//!
//! A rotation has to follow its neighbour in its own sweep, and those of earlier sweeps that share a
//! line with it. None of these has a larger `line + sweep`. So some sweeps can be cut, by that sum, into
//! slanted groups that are applied one after another. A group touches only a window of lines, and the
//! host multiplies it out into one small matrix. That is Lang's scheme, from "Using level 3 BLAS in
//! rotation-based algorithms", and it leaves the host work that grows with the square of the size.

use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use twinsor_core::raw::Indices;
use twinsor_core::{bail, lock, on_threads};

use super::band::{Band, Kind, Rotation};
use super::batch::{identity, reordered, transposed};
use crate::real::{download, upload};
use crate::{Keep, Result, Tensor, s};

/// The sweeps that are gathered at a time. A window is twice as many lines.
const SWEEPS: usize = 32;

/// The iteration needs about two sweeps for each line. It is given up after this many.
const MOST_SWEEPS_PER_LINE: usize = 64;

/// The eigenvalues of bands in rising order, or their singular values in falling order.
pub struct Spectrum {
    /// `[batch, size]`.
    pub values: Tensor,
    /// `[batch, size, size]`, a vector in each column: the eigenvectors, or the left and then the right
    /// singular vectors. There are none unless they were asked for.
    pub vectors: Vec<Tensor>,
}

impl Spectrum {
    /// Of the bands that have `diagonal` and `beside`, are not empty, and are measured in `units`.
    pub fn of(
        kind: Kind,
        [diagonal, beside]: [&Tensor; 2],
        units: &[f64],
        vectors: bool,
    ) -> Result<Self> {
        let (batch, size) = (units.len(), diagonal.shape()[1]);
        let (dtype, device) = (diagonal.dtype(), diagonal.device());
        let mut elements = download(&Tensor::cat(&[diagonal, beside], 1)?)?;
        let sides = usize::from(vectors) * if kind == Kind::Bidiagonal { 2 } else { 1 };
        let bands = elements.chunks_mut(2 * size - 1).map(|elements| Band::new(kind, elements));
        let rows = Windows::new(size, sides).diagonalise(bands.collect(), diagonal)?;

        let (mut values, mut order, mut signs) = (Vec::new(), Vec::new(), Vec::new());
        for (found, unit) in elements.chunks(2 * size - 1).zip(units) {
            let value = |line: usize| {
                if kind == Kind::Bidiagonal { found[line].abs() } else { found[line] }
            };
            let key =
                |line: usize| if kind == Kind::Bidiagonal { -value(line) } else { value(line) };
            let mut lines: Vec<_> = (0..size).collect();
            lines.sort_by(|&a, &b| key(a).total_cmp(&key(b)));
            values.extend(lines.iter().map(|&line| value(line) * unit));
            order.extend(lines.iter().map(|&line| line as i32));
            signs.extend(found[..size].iter().map(|value| value.signum()));
        }
        let mut vectors = Vec::new();
        for side in 0..sides {
            // A right vector takes the sign that its singular value has lost.
            let rows = match rows.select(1, side)? {
                rows if side == 1 => rows * upload(&signs, &[batch, size, 1], dtype, device)?,
                rows => rows,
            };
            let order = Tensor::from_slice(&order, [batch, size], device)?;
            vectors.push(transposed(&reordered(&rows, &order)?)?);
        }
        Ok(Self { values: upload(&values, &[batch, size], dtype, device)?, vectors })
    }
}

/// `[batch, 1, columns]`: the sign of the largest element of each column. A vector's own sign would hang
/// on the number of sweeps, and so on rounding.
pub fn leading_signs(vectors: &Tensor) -> Result<Tensor> {
    Ok(vectors.gathered(1, &vectors.abs().argmax(Keep(1))?, Indices::Trusted)?.sign())
}

/// How the lines of a band are covered by windows.
#[derive(Clone, Copy)]
struct Windows {
    size: usize,
    /// How many sets of vectors are rotated.
    sides: usize,
    /// The lines of one window.
    width: usize,
    count: usize,
    /// The sweeps that are gathered at a time: all of them, if one window takes everything.
    sweeps: usize,
}

impl Windows {
    fn new(size: usize, sides: usize) -> Self {
        let whole =
            Self { size, sides, width: size, count: 1, sweeps: MOST_SWEEPS_PER_LINE * size };
        if size <= 2 * SWEEPS || sides == 0 {
            return whole;
        }
        Self { width: 2 * SWEEPS, count: size.div_ceil(SWEEPS) + 1, sweeps: SWEEPS, ..whole }
    }

    fn lines(self, window: usize) -> Range<usize> {
        let start = (window * SWEEPS).saturating_sub(SWEEPS - 1).min(self.size - self.width);
        start..start + self.width
    }

    /// Runs the iteration to its end, and gives `[batch, sides, size, size]` with a vector in each row.
    fn diagonalise(self, mut bands: Vec<Band<'_>>, like: &Tensor) -> Result<Tensor> {
        let shape = [bands.len(), self.count, self.sides, self.width, self.width];
        let ones = identity(self.size, self.size, like)?.unsqueeze(1)?;
        let mut rows = ones.broadcast_to([bands.len(), self.sides, self.size, self.size])?;
        for _ in 0..MOST_SWEEPS_PER_LINE * self.size / self.sweeps {
            let (products, touched, is_done) = self.gather(&mut bands)?;
            let products = upload(&products, &shape, like.dtype(), like.device())?;
            if self.count == 1 {
                rows = products.select(1, 0)?;
            } else {
                for window in touched {
                    let lines = s![.., .., self.lines(window)];
                    let rotated = products.select(1, window)?.matmul(&rows.slice(lines)?)?;
                    rotated.realize()?;
                    rows.assign(lines, rotated)?;
                }
            }
            if is_done {
                return Ok(rows);
            }
        }
        bail!(Numerical, "the QR iteration does not converge")
    }

    /// Makes the next sweeps over each band. Gives the product of each window's rotations, the windows
    /// that have any, and whether every band is now diagonal.
    fn gather(self, bands: &mut [Band<'_>]) -> Result<(Vec<f64>, Range<usize>, bool)> {
        let (width, each) = (self.width, self.count * self.sides * self.width * self.width);
        let mut products = vec![0.0; bands.len() * each];
        for square in products.chunks_mut(width * width) {
            square.iter_mut().step_by(width + 1).for_each(|one| *one = 1.0);
        }
        let work = bands.len() * self.size * width * (1 + self.sides * width);
        let threads =
            thread::available_parallelism().map_or(1, usize::from).min(work >> 16).min(bands.len());
        let (mut shares, outcome) =
            (products.chunks_mut(each.max(1)), Mutex::new((self.count, 0, true)));
        let jobs =
            Mutex::new(bands.iter_mut().map(|band| (band, shares.next().unwrap_or_default())));

        on_threads(threads, &|| {
            let (mut first, mut end, mut is_done) = (self.count, 0, true);
            for (band, products) in std::iter::from_fn(|| lock(&jobs).next()) {
                is_done &= !(0..self.sweeps).all(|sweep| {
                    band.sweep(&mut |line, rotations| {
                        let window = if self.count == 1 { 0 } else { (line + sweep) / SWEEPS };
                        (first, end) = (first.min(window), end.max(window + 1));
                        self.rotate(products, window, line, rotations);
                    })
                });
            }
            let mut all = lock(&outcome);
            *all = (all.0.min(first), all.1.max(end), all.2 && is_done);
            Ok(())
        })?;
        let (first, end, is_done) = *lock(&outcome);
        Ok((products, first..end, is_done))
    }

    /// Takes the rotations of `line` and the next into the products of one band's `window`.
    fn rotate(self, products: &mut [f64], window: usize, line: usize, rotations: &[Rotation]) {
        for (side, rotation) in rotations.iter().enumerate().take(self.sides) {
            let row = (window * self.sides + side) * self.width + line - self.lines(window).start;
            let (upper, lower) = products[row * self.width..].split_at_mut(self.width);
            for (x, y) in upper.iter_mut().zip(lower) {
                (*x, *y) = rotation.turn(*x, *y);
            }
        }
    }
}
