//! Fourier transforms whose length has no prime factor above 7. The core brings others down to those.
//!
//! Lengths and radices are arguments, so but for large work a dtype needs one program.
//! See `lib/fourier/stage.cl`.

use twinsor_core::dtype::byte_len;
use twinsor_core::op::{ComplexOperand, Fft, Operand};
use twinsor_core::{DType, Number, Scalar};

use super::Plan;
use crate::launch::Builder;
use crate::work::{self, Work};

const LARGEST_PRIME: usize = 7;

/// The points that a work-item of `fft_tiles` holds, and the room that it needs for them.
const SHARE: usize = 16;
const ROOM: usize = SHARE + 3;

/// So many points, in pieces whose size is a power of two, get a program that knows that size.
const WORTH_A_PROGRAM: usize = 1 << 19;

/// The bytes of one point of all the jobs that a work-item of `fft_vectors` takes.
const POINT_BYTES: usize = 64;

/// One part of complex numbers in memory, of which the first `count` in each signal are there.
#[derive(Clone)]
struct Part {
    operand: Operand,
    count: usize,
}

impl Part {
    fn pair(numbers: &ComplexOperand) -> [Self; 2] {
        let real = Self { operand: numbers.real.clone(), count: numbers.count() };
        let absent = Self { count: 0, ..real.clone() };
        let imaginary = numbers.imaginary.clone().map(|operand| Self { operand, ..real.clone() });
        [real, imaginary.unwrap_or(absent)]
    }

    /// The even and the odd elements of real signals.
    fn alternating(real: &Operand) -> [Self; 2] {
        [0, 1].map(|first| {
            let count = (real.layout.shape[1] - first).div_ceil(2);
            let layout = match count {
                0 => real.layout.clone(),
                _ => real.layout.slice(1, first, count, 2),
            };
            Self { operand: Operand { layout, ..*real }, count }
        })
    }

    fn pass(&self, launch: &mut Builder) {
        let layout = &self.operand.layout;
        let [outer, step, inner] = std::array::from_fn(|axis| layout.strides[axis]);
        launch.buffer(self.operand.slot).reaches(layout.span().end);
        launch.indices(&[layout.offset as isize, outer, step, inner, self.count as isize]);
    }
}

/// One launch.
struct Stage {
    from: [Part; 2],
    to: [Part; 2],
    size: usize,
    pieces: usize,
    span: usize,
    /// Whether the output, and whether the input, is a real signal taken as half as many complex numbers.
    halved: [bool; 2],
    /// The factors of the input's imaginary parts, and of the output's real and imaginary ones.
    factors: [f64; 3],
}

impl Plan {
    /// Adds a Fourier transform, if there is a kernel for its length.
    pub fn fft(&mut self, op: &Fft) {
        let (Some(primes), Scalar::Float(scale)) = (op.factors(LARGEST_PRIME), op.scale.scalar())
        else {
            return;
        };
        let Operand { dtype, ref layout, .. } = op.input.real;
        let (outer, inner) = (layout.shape[0], layout.shape[2]);
        // An inverse transform is a forward one between two conjugations.
        let sign = if op.inverse { -1.0 } else { 1.0 };
        let mut stage = Stage {
            from: Part::pair(&op.input),
            to: Part::pair(&op.output),
            size: op.length,
            pieces: 1,
            span: 1,
            halved: [false; 2],
            factors: [sign, scale, sign * scale],
        };

        // Jobs whose points are far apart need a few neighbours in their group, to use whole lines.
        let longest = self.longest_piece(dtype);
        let longest_apart = if self.traits.is_cpu() { longest } else { (longest / 4).max(SHARE) };
        let longest = if inner == 1 { longest } else { longest_apart };
        let half = op.length / 2;
        if op.length.is_multiple_of(2) && half <= longest {
            if op.input.imaginary.is_none() && op.output.count() <= half + 1 {
                stage.from = Part::alternating(&op.input.real);
                (stage.size, stage.halved[1], stage.factors[0]) = (half, true, 1.0);
            } else if op.output.imaginary.is_none() && op.input.count() <= half + 1 {
                stage.to = Part::alternating(&op.output.real);
                (stage.size, stage.halved[0], stage.factors[2]) = (half, true, scale);
            }
        }
        if stage.size <= longest {
            return self.fft_stage(&stage);
        }

        let sizes = balanced(&primes, longest_apart);
        let temporary = |_| {
            let part = |_| self.temporary(&[outer, op.length, inner], dtype);
            [0, 1].map(part).map(|operand| Part { operand, count: op.length })
        };
        let between: Vec<_> = (0..2.min(sizes.len() - 1)).map(temporary).collect();
        let (mut from, mut span) = (stage.from, 1);
        for (number, &size) in sizes.iter().enumerate() {
            let (to, [real, imaginary]) = match number + 1 == sizes.len() {
                true => (stage.to.clone(), [scale, sign * scale]),
                false => (between[number % 2].clone(), [1.0; 2]),
            };
            let factors = [if number == 0 { sign } else { 1.0 }, real, imaginary];
            let (pieces, halved) = (op.length / size, [false; 2]);
            self.fft_stage(&Stage { from, to: to.clone(), size, pieces, span, halved, factors });
            (from, span) = (to, span * size);
        }
    }

    /// The most points that one job can have.
    fn longest_piece(&self, dtype: DType) -> usize {
        match self.traits.is_cpu() {
            true => 1 << (self.traits.local_memory / (2 * POINT_BYTES) - 1).clamp(8, 4096).ilog2(),
            false => SHARE * self.traits.group(byte_len(dtype, 2 * ROOM)),
        }
    }

    fn fft_stage(&mut self, stage: &Stage) {
        let Operand { dtype, ref layout, .. } = stage.from[0].operand;
        let (outer, inner) = (layout.shape[0], layout.shape[2]);
        let (jobs, longest) = (outer * stage.pieces * inner, self.longest_piece(dtype));
        let describe = |launch: &mut Builder, reals: usize| {
            launch.define("DTYPE", dtype).define("IS_DOUBLE", dtype == DType::F64);
            let [before, after] = stage.halved.map(usize::from);
            let fields = [jobs, inner, stage.pieces, stage.size, stage.span, before, after];
            launch.define("POINT_REALS", reals).indices(&fields.map(|field| field as isize));
            stage.from.iter().chain(&stage.to).for_each(|part| part.pass(launch));
            for factor in stage.factors {
                let narrow = Number::F32(factor as f32);
                launch.number(if dtype == DType::F64 { Number::F64(factor) } else { narrow });
            }
        };
        if self.traits.is_cpu() {
            let reals = POINT_BYTES / byte_len(dtype, 1);
            return self.launch("fft_vectors", 1, jobs.div_ceil(reals / 2), |launch| {
                describe(launch.define("LONGEST", longest), reals);
                launch.int(1u8).int(false).int(false);
            });
        }

        // Along a short signal, a lone work-item would store single elements of lines that are far apart.
        let least = if inner == 1 && stage.span == 1 { (stage.size / 4).clamp(1, 4) } else { 1 };
        let team = stage.size.div_ceil(SHARE).max(least).next_power_of_two();
        let neighbour = if inner > 1 { 2 } else { 0 };
        let stride = |axis: usize| layout.strides[axis].unsigned_abs();
        let loads_across =
            stage.pieces > 1 || layout.shape[neighbour] > 1 && stride(neighbour) < stride(1);
        let is_sized = stage.size == team * SHARE && jobs * stage.size >= WORTH_A_PROGRAM;
        self.launch("fft_tiles", longest / SHARE, jobs * team, |launch| {
            describe(launch, 2);
            launch.define("SIZE", if is_sized { stage.size } else { 0 });
            launch.int(team).int(loads_across).int(inner > 1 || stage.span > 1);
        });
    }
}

/// Multiplies rising `primes` into few sizes that are alike, and at most `longest`.
fn balanced(primes: &[usize], longest: usize) -> Vec<usize> {
    let dealt = |count| {
        let mut sizes = vec![1; count];
        for prime in primes.iter().rev() {
            sizes[0] *= prime;
            sizes.sort_unstable();
        }
        sizes
    };
    let fitting = (2..primes.len()).map(dealt).find(|sizes| sizes.last() <= Some(&longest));
    fitting.unwrap_or_else(|| primes.into())
}

impl Work for Fft {
    fn work(&self) -> u64 {
        work::described(self)
    }
}
