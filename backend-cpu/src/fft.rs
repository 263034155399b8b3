//! Fourier transforms, one lane at a time and in f64.

use std::f64::consts::FRAC_PI_2;

use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{ComplexOperand, Fft, Operand};
use twinsor_core::{Result, error};

use crate::{memory, parallel};

/// A larger prime factor is quicker by a convolution than by its own sums.
const LARGEST_PRIME: usize = 61;

type Complex = [f64; 2];

pub fn fft(op: &Fft, call: &Call<'_>) -> Result<()> {
    let (given, wanted) = (op.input.count(), op.output.count());
    let lanes_last = |operand: &ComplexOperand| -> Vec<_> {
        let transposed = |part: &Operand| Operand { layout: part.layout.transpose(1, 2), ..*part };
        operand.parts().map(transposed).collect()
    };
    let (input, output) = (lanes_last(&op.input), lanes_last(&op.output));
    // An inverse transform is a forward one between two conjugations.
    let signs = [1.0, if op.inverse { -1.0 } else { 1.0 }];
    let scale = Value::from(op.scale).real();
    let method = Method::new(op)?;

    parallel::for_each(input[0].layout.numel() / given, op.length, &|lanes| {
        for lane in lanes {
            let mut signal = table(op.length, |_| [0.0; 2])?;
            for (part, operand) in input.iter().enumerate() {
                let values = memory::load(call, operand, lane * given..(lane + 1) * given)?;
                signal.iter_mut().zip(values).for_each(|(z, x)| z[part] = signs[part] * x.real());
            }
            let spectrum = method.transform(&signal)?;
            for (part, operand) in output.iter().enumerate() {
                // Adding 0 leaves no zero negative.
                let value = |z: &Complex| Value::from(signs[part] * scale * z[part] + 0.0);
                let values: Vec<_> = spectrum[..wanted].iter().map(value).collect();
                memory::store(call, operand, lane * wanted, &values)?;
            }
        }
        Ok(())
    })
}

/// The tables for one length.
enum Method {
    Factors(Roots),
    /// Bluestein's convolution, by transforms of a power of two.
    Chirp {
        roots: Roots,
        chirp: Vec<Complex>,
        filter: Vec<Complex>,
    },
}

impl Method {
    fn new(op: &Fft) -> Result<Self> {
        let length = op.length;
        if op.factors(LARGEST_PRIME).is_some() {
            return Roots::new(length).map(Self::Factors);
        }
        let chirp = table(length, |j| root((j as u64).pow(2), 2 * length as u64))?;
        let padded = (2 * length - 1).next_power_of_two();
        let roots = Roots::new(padded)?;
        let tap = |j: usize| chirp.get(j.min(padded - j)).map_or([0.0; 2], |&z| conjugate(z));
        let filter = roots.transform(&table(padded, tap)?)?;
        Ok(Self::Chirp { roots, chirp, filter })
    }

    fn transform(&self, signal: &[Complex]) -> Result<Vec<Complex>> {
        let (roots, chirp, filter) = match self {
            Self::Factors(roots) => return roots.transform(signal),
            Self::Chirp { roots, chirp, filter } => (roots, chirp, filter),
        };
        let padded = filter.len();
        let chirped = |j| signal.get(j).map_or([0.0; 2], |&z| times(z, chirp[j]));
        let spectrum = roots.transform(&table(padded, chirped)?)?;
        let filtered = table(padded, |k| conjugate(times(spectrum[k], filter[k])))?;
        let convolved = roots.transform(&filtered)?;
        table(signal.len(), |k| times(conjugate(convolved[k]), chirp[k]).map(|x| x / padded as f64))
    }
}

/// Every root of unity for a length without large prime factors.
struct Roots(Vec<Complex>);

impl Roots {
    fn new(length: usize) -> Result<Self> {
        table(length, |k| root(k as u64, length as u64)).map(Self)
    }

    fn transform(&self, signal: &[Complex]) -> Result<Vec<Complex>> {
        let mut spectrum = table(signal.len(), |_| [0.0; 2])?;
        self.decimate(signal, 1, &mut spectrum);
        Ok(spectrum)
    }

    /// Transforms every `step`th element of `signal`, from the transforms of interleaved subsets.
    fn decimate(&self, signal: &[Complex], step: usize, spectrum: &mut [Complex]) {
        let length = spectrum.len();
        let Some(subsets) = (2..=length).find(|&factor| length.is_multiple_of(factor)) else {
            return spectrum.fill(signal[0]);
        };
        let size = length / subsets;
        for (subset, part) in spectrum.chunks_mut(size).enumerate() {
            self.decimate(&signal[subset * step..], step * subsets, part);
        }
        let mut terms = [[0.0; 2]; LARGEST_PRIME];
        for first in 0..size {
            (0..subsets).for_each(|subset| terms[subset] = spectrum[first + subset * size]);
            for k in (first..length).step_by(size) {
                let (mut sum, mut exponent) = (terms[0], 0);
                for &term in &terms[1..subsets] {
                    exponent += k;
                    exponent -= if exponent >= length { length } else { 0 };
                    let [re, im] = times(term, self.0[exponent * step]);
                    sum = [sum[0] + re, sum[1] + im];
                }
                spectrum[k] = sum;
            }
        }
    }
}

/// `exp(-2πi · k / n)`. Whole quarter turns are taken off first, and so are exact.
fn root(k: u64, n: u64) -> Complex {
    let (k, n) = ((k % n) as i64, n as i64);
    let quarters = (4 * k + n / 2) / n;
    let (sin, cos) = ((4 * k - quarters * n) as f64 / n as f64 * FRAC_PI_2).sin_cos();
    [[cos, -sin], [-sin, -cos], [-cos, sin], [sin, cos]][quarters as usize % 4]
}

fn times([a, b]: Complex, [c, d]: Complex) -> Complex {
    [a * c - b * d, a * d + b * c]
}

fn conjugate([re, im]: Complex) -> Complex {
    [re, -im]
}

fn table(count: usize, entry: impl Fn(usize) -> Complex) -> Result<Vec<Complex>> {
    let mut table = Vec::new();
    table
        .try_reserve_exact(count)
        .map_err(|_| error!(OutOfMemory, "the host has no room for a transform of {count}"))?;
    table.extend((0..count).map(entry));
    Ok(table)
}
