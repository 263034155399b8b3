//! The step of divide and conquer that joins two halves.
//!
//! In the halves' vectors, which are the *lines* here, a tridiagonal matrix is `diag(d) + z zᵀ`. A bidiagonal one is
//! `diag(d)` with `z` in its middle row, where `d` is 0. A line whose `z` is negligible, or is rotated into that of a
//! line with the same `d`, is deflated: it is a vector of the whole already. The others make a [`Secular`] equation.

use super::secular::{Root, Secular};
use super::threads::Threads;
use crate::Result;
use crate::stable_sort::StableSort;

/// Beside a largest element near 1, this counts as 0.
const NEGLIGIBLE: f64 = 2.0 * f64::EPSILON;

/// Which vectors are meant. Eigenvectors count as right ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Right,
    Left,
}

/// What moved the `z` of one line into another's.
struct Rotation {
    from: usize,
    into: usize,
    cos: f64,
    sin: f64,
}

impl Rotation {
    fn apply(&self, x: &mut [f64], sin: f64) {
        let (into, from) = (x[self.into], x[self.from]);
        (x[self.into], x[self.from]) = (self.cos * into + sin * from, self.cos * from - sin * into);
    }
}

/// Where a vector of the whole comes from.
#[derive(Clone, Copy)]
enum Source {
    Deflated(usize),
    Root(Root),
}

/// The values of the whole, and how its vectors are made of the lines.
pub struct Merge {
    /// In rising order.
    pub values: Vec<f64>,
    /// One for each value, and then one for the null vector of a wide bidiagonal matrix.
    sources: Vec<Source>,
    secular: Secular,
    /// The line of each pole.
    lines: Vec<usize>,
    rotations: Vec<Rotation>,
    middle: Option<usize>,
}

impl Merge {
    /// Of `diagonal` and `z`, which are at most near 1. A bidiagonal matrix has a `middle`, and if it is wide, one
    /// more `z`.
    pub fn new(
        diagonal: &[f64],
        mut z: Vec<f64>,
        middle: Option<usize>,
        threads: Threads,
    ) -> Result<Self> {
        let size = diagonal.len();
        let element = |line: usize| diagonal.get(line).copied().unwrap_or(0.0);
        let mut order: Vec<_> = (0..z.len()).filter(|&line| Some(line) != middle).collect();
        order.stable_sort_by(|&a, &b| element(a).total_cmp(&element(b)));
        let reach = if middle.is_some() { 1.0 } else { dot(&z, &z).sqrt() };

        let (mut lines, mut rotations, mut found) =
            (Vec::from_iter(middle), Vec::new(), Vec::new());
        for line in order {
            let twin = lines.last().filter(|&&last| element(line) - element(last) <= NEGLIGIBLE);
            if z[line].abs() * reach <= NEGLIGIBLE {
                found.push((element(line), Source::Deflated(line)));
            } else if let Some(&into) = twin {
                let length = z[into].hypot(z[line]);
                rotations.push(Rotation {
                    from: line,
                    into,
                    cos: z[into] / length,
                    sin: z[line] / length,
                });
                z[into] = length;
                found.push((element(into), Source::Deflated(line)));
            } else {
                lines.push(line);
            }
        }
        found.retain(|it| !matches!(it.1, Source::Deflated(line) if line == size));

        // The middle line cannot be deflated, since its left vector is not known. Its `z` bounds the smallest value.
        let bound = middle.map_or(f64::INFINITY, |middle| z[middle].abs());
        if let Some(middle) = middle {
            z[middle] = bound.max(NEGLIGIBLE).copysign(z[middle]);
        }
        let of_lines = |all: &[f64]| lines.iter().map(|&line| all[line]).collect();
        let mut secular =
            Secular { diagonal: of_lines(diagonal), z: of_lines(&z), is_squared: middle.is_some() };
        let count = lines.len();
        let roots = threads.map(count, 5 * count, &|number| Ok(secular.root(number)))?;
        secular.z = threads.map(count, 2 * count, &|number| Ok(secular.exact_z(number, &roots)))?;
        found.extend(roots.iter().enumerate().map(|(number, &root)| {
            (
                secular.value(root).min(if number == 0 { bound } else { f64::INFINITY }),
                Source::Root(root),
            )
        }));

        found.stable_sort_by(|a, b| a.0.total_cmp(&b.0));
        let (values, mut sources): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        sources.extend((size..z.len()).map(Source::Deflated));
        Ok(Self { values, sources, secular, lines, rotations, middle })
    }

    /// The first and the last element of each right vector, from those of the lines.
    pub fn ends(&self, mut of_lines: [Vec<f64>; 2], threads: Threads) -> Result<Vec<[f64; 2]>> {
        for ends in &mut of_lines {
            self.rotations.iter().for_each(|rotation| rotation.apply(ends, rotation.sin));
        }
        let of_poles = of_lines
            .each_ref()
            .map(|ends| self.lines.iter().map(|&line| ends[line]).collect::<Vec<_>>());
        threads.map(self.sources.len(), 2 * self.lines.len(), &|number| {
            Ok(match self.sources[number] {
                Source::Deflated(line) => of_lines.each_ref().map(|ends| ends[line]),
                Source::Root(root) => {
                    let (vector, factor) = self.vector(root, Side::Right);
                    of_poles.each_ref().map(|ends| dot(ends, &vector) * factor)
                }
            })
        })
    }

    /// A square whose every row says how much of each line a vector of that `side` is.
    pub fn mixture(&self, side: Side, threads: Threads) -> Result<Vec<f64>> {
        let size = if side == Side::Left { self.values.len() } else { self.sources.len() };
        let mut mixture = vec![0.0; size * size];
        threads.for_rows(&mut mixture, size, 3 * size, &|number, row| {
            match self.sources[number] {
                Source::Deflated(line) => row[line] = 1.0,
                Source::Root(root) => {
                    let (vector, factor) = self.vector(root, side);
                    self.lines
                        .iter()
                        .zip(vector)
                        .for_each(|(&line, element)| row[line] = element * factor);
                }
            }
            // A column with nothing but its `z` is rotated into the middle one, and the rows stay.
            let turns = |it: &&Rotation| side == Side::Right || Some(it.into) != self.middle;
            self.rotations
                .iter()
                .rev()
                .filter(turns)
                .for_each(|rotation| rotation.apply(row, -rotation.sin));
            Ok(())
        })?;
        Ok(mixture)
    }

    /// The vector of `root`, with an element for each pole, and the factor that normalises it.
    fn vector(&self, root: Root, side: Side) -> (Vec<f64>, f64) {
        let Secular { diagonal, z, .. } = &self.secular;
        let right =
            diagonal.iter().zip(z).map(|(&element, z)| z / self.secular.distance(element, root));
        let mut vector: Vec<_> = right.collect();
        if side == Side::Left {
            vector.iter_mut().zip(diagonal).for_each(|(x, element)| *x *= element);
            vector[0] = -1.0;
        }
        let factor = dot(&vector, &vector).sqrt().recip();
        (vector, factor)
    }
}

/// In several sums side by side, which are vectorised.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a, b, mut sums) = (a.chunks_exact(4), b.chunks_exact(4), [0.0; 4]);
    let rest: f64 = a.remainder().iter().zip(b.remainder()).map(|(a, b)| a * b).sum();
    a.zip(b).for_each(|(a, b)| (0..4).for_each(|lane| sums[lane] += a[lane] * b[lane]));
    sums.iter().sum::<f64>() + rest
}
