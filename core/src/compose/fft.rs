//! Fourier transforms of any length, from matrix products and maps.
//!
//! A length with small factors takes a product with a small Fourier matrix for each of them. Any
//! other becomes a convolution, which transforms of a better length carry out.

use std::f64::consts::FRAC_PI_2;

use super::pieces::{pieces, volume};
use crate::backend::Call;
use crate::expr::Binary::{Add, And, Lt, Mul, Rem, Shr, Sub};
use crate::expr::Unary::{Abs, Neg, Sin};
use crate::op::{ComplexOperand, Fft, Fold};
use crate::raw::fft::Transform;
use crate::{DType, Layout, RawDevice, RawTensor, Result, Scalar, ensure};

/// The side of the largest Fourier matrix.
const LARGEST_RADIX: usize = 32;

/// Real parts and imaginary ones.
type Pair = [RawTensor; 2];

pub(crate) fn fft(op: &Fft, call: &Call<'_>) -> Result<()> {
    let (shape, dtype) = (&op.input.real.layout.shape, op.input.real.dtype);
    let temporary = |[outer, _, inner]: [usize; 3]| volume([2, outer, op.length, inner]);
    let is_smooth = op.factors(LARGEST_RADIX).is_some();
    for piece in pieces([shape[0], op.length, shape[2]], &[0, 2], temporary, dtype, call.device) {
        let cut = |operand: &ComplexOperand| -> Vec<_> {
            let [outer, _, inner] = &piece.0;
            let parts = operand.parts().map(|part| RawTensor::of(part, call));
            let lanes = |layout: &Layout| {
                layout.narrow(0, outer.start, outer.len()).narrow(2, inner.start, inner.len())
            };
            parts.map(|part| part.view(lanes(part.layout()))).collect()
        };
        let input = cut(&op.input);
        let results = if is_smooth { by_factors(op, &input)? } else { by_chirps(op, &input)? };
        for (result, output) in results.iter().zip(cut(&op.output)) {
            result.with(Mul, op.scale.scalar())?.store_into(&output)?;
        }
    }
    Ok(())
}

/// Cooley and Tukey's algorithm, on `[2, length, lanes]`. Each step transforms the leading digit of
/// the position, and moves the digit that results among the lanes.
fn by_factors(op: &Fft, input: &[RawTensor]) -> Result<Pair> {
    let (dtype, device) = (input[0].dtype(), input[0].device());
    let [outer, given, inner] = std::array::from_fn(|axis| input[0].shape()[axis]);
    let circle = |steps| Circle { steps, inverse: op.inverse, dtype, device };
    let lanes_first = |stacked: &RawTensor, count| {
        let layout = Layout::contiguous(&[2, op.length, outer, inner]);
        parts(&stacked.view(layout.narrow(1, 0, count).transpose(1, 2)))
    };

    let mut stacked = RawTensor::allocate(&[2, op.length, outer, inner], dtype, device)?;
    if input.len() * given < 2 * op.length {
        RawTensor::full(Scalar::Integer(0), stacked.shape(), dtype, device)?
            .store_into(&stacked)?;
    }
    input.iter().zip(lanes_first(&stacked, given)).try_for_each(|(x, to)| x.store_into(&to))?;

    let (mut length, mut lanes) = (op.length, outer * inner);
    while let Some(radix) = (2..=LARGEST_RADIX).rfind(|&radix| length.is_multiple_of(radix)) {
        let rest = length / radix;
        let columns = stacked.reshape(&[2 * radix, rest * lanes])?;
        stacked = product(&circle(radix).matrix()?, &columns)?;
        if rest > 1 {
            let digits = stacked.view(Layout::contiguous(&[2, radix, rest, lanes]).transpose(1, 2));
            let twiddles =
                circle(length).points(&times_table(&[rest, 1, 1], &[radix, 1], device)?)?;
            stacked = RawTensor::allocate(digits.shape(), dtype, device)?;
            for (part, to) in times(&parts(&digits), &twiddles)?.iter().zip(parts(&stacked)) {
                part.store_into(&to)?;
            }
        }
        (length, lanes) = (rest, lanes * radix);
    }
    Ok(lanes_first(&stacked, op.output.count()))
}

/// Bluestein's algorithm: as `2jk = j² + k² - (k - j)²`, a transform is a convolution with a chirp,
/// between two products with its conjugate.
fn by_chirps(op: &Fft, input: &[RawTensor]) -> Result<Pair> {
    let (dtype, device) = (input[0].dtype(), input[0].device());
    let (given, wanted, steps) = (op.input.count(), op.output.count(), 2 * op.length);
    ensure!(
        steps <= Fft::LONGEST,
        Unsupported,
        "a length with a large prime factor may be {} at most, not {}",
        Fft::LONGEST / 2,
        op.length
    );
    let places = given + wanted - 1;
    let distances = RawTensor::positions(&[1, places, 1], device)?.with(Sub, given - 1)?;
    let squares = square_modulo(&distances.unary(Abs)?, steps)?;
    let chirp = Circle { steps, inverse: op.inverse, dtype, device }.points(&squares)?;
    let window = |pair: &[RawTensor], cut: &dyn Fn(&Layout) -> Layout| -> Pair {
        [0, 1].map(|part| pair[part].view(cut(pair[part].layout())))
    };
    let of_inputs = |layout: &Layout| layout.narrow(1, 0, given).flip(1);
    let of_outputs = |layout: &Layout| layout.narrow(1, given - 1, wanted);

    let unit = (places.next_power_of_two() / 8).max(1);
    let length = places.next_multiple_of(unit);
    let forward =
        Transform { axis: 1, length, wanted: length, complex: true, inverse: false, scale: 1.0 };
    let back = Transform { wanted: places, inverse: true, scale: 1.0 / length as f64, ..forward };
    let signal = forward.run(&times(input, &window(&chirp, &of_inputs))?.each_ref())?;
    let filter = forward.run(&[&chirp[0], &chirp[1].unary(Neg)?])?;
    let convolved = back.run(&times(&signal, &filter)?.each_ref())?;
    times(&window(&convolved, &of_outputs), &window(&chirp, &of_outputs))
}

/// `x² mod modulus`, for i32 under a modulus of up to 2²⁹, without the 64 bits that a device may lack. `x` is
/// multiplied by its two halves in turn. Each quotient is then small enough for an f32 to come within one of it, and
/// what that leaves survives wrapping.
fn square_modulo(x: &RawTensor, modulus: usize) -> Result<RawTensor> {
    const HALF: i32 = 15;
    let step = |carried: &RawTensor, digit: RawTensor| {
        let sum_as = |dtype| {
            let product = x.cast(dtype)?.with(Mul, &digit.cast(dtype)?)?;
            carried.cast(dtype)?.with(Mul, 1 << HALF)?.with(Add, &product)
        };
        let quotient = sum_as(DType::F32)?.with(Mul, 1.0 / modulus as f64)?.cast(DType::I32)?;
        sum_as(DType::I32)?.with(Sub, &quotient.with(Mul, modulus)?)?.with(Rem, modulus)
    };
    let upper = step(&x.with(Mul, 0)?, x.with(Shr, HALF)?)?;
    step(&upper, x.with(And, (1 << HALF) - 1)?)
}

/// The unit circle in equal steps, which go the way of a transform's exponent.
struct Circle<'a> {
    steps: usize,
    inverse: bool,
    dtype: DType,
    device: &'a RawDevice,
}

impl Circle<'_> {
    /// The points that lie so many steps from 1, which are fewer than a whole turn. Each part is the
    /// sine of an angle that integers have brought within a quarter turn of 0.
    fn points(&self, steps: &RawTensor) -> Result<Pair> {
        let quarter = self.steps as i32;
        let signed = steps.with(Lt, quarter / 2 + 1)?;
        let signed = signed.select(steps.into(), (&steps.with(Sub, quarter)?).into())?;
        let to_axis = signed.unary(Abs)?.with(Mul, -4)?.with(Add, quarter)?;
        let to_level = to_axis.unary(Abs)?.unary(Neg)?.with(Add, quarter)?;
        let to_level =
            signed.with(Lt, 0)?.select((&to_level.unary(Neg)?).into(), (&to_level).into())?;

        let unit = FRAC_PI_2 / self.steps as f64;
        let sine =
            |angle: RawTensor, unit: f64| angle.cast(self.dtype)?.with(Mul, unit)?.unary(Sin);
        let pair = [sine(to_axis, unit)?, sine(to_level, if self.inverse { unit } else { -unit })?];
        RawTensor::realize_all(&pair.each_ref())?;
        Ok(pair)
    }

    /// The Fourier matrix as a real one, for columns whose real parts stand above the imaginary.
    fn matrix(&self) -> Result<RawTensor> {
        let table = times_table(&[self.steps, 1], &[self.steps], self.device)?;
        let [cos, sin] = self.points(&table.with(Rem, self.steps as i32)?)?;
        let join =
            |a: &RawTensor, b: &RawTensor, axis| RawTensor::concatenate(a, &[b], axis, self.dtype);
        join(&join(&cos, &sin.unary(Neg)?, 1)?, &join(&sin, &cos, 1)?, 0)
    }
}

/// The products of the positions in two shapes, which are broadcast.
fn times_table(rows: &[usize], columns: &[usize], device: &RawDevice) -> Result<RawTensor> {
    RawTensor::positions(rows, device)?.with(Mul, &RawTensor::positions(columns, device)?)
}

/// A matrix product in memory, and in full precision even where the user allows TF32.
fn product(matrix: &RawTensor, columns: &RawTensor) -> Result<RawTensor> {
    if !matrix.device().options().tf32 {
        return matrix.matmul(columns)?.realized();
    }
    let terms = matrix.view(matrix.layout().insert(2, 1, 0)).with(Mul, columns)?;
    terms.fold(Fold::Sum, &[1], matrix.dtype())
}

/// The halves of `[2, ..]`.
fn parts(stacked: &RawTensor) -> Pair {
    [0, 1].map(|part| stacked.view(stacked.layout().select(0, part)))
}

/// The product of complex numbers, of which `z` may be real.
fn times(z: &[RawTensor], w: &[RawTensor]) -> Result<Pair> {
    let (real, imaginary) = (z[0].with(Mul, &w[0])?, z[0].with(Mul, &w[1])?);
    let Some(y) = z.get(1) else { return Ok([real, imaginary]) };
    Ok([real.with(Sub, &y.with(Mul, &w[1])?)?, imaginary.with(Add, &y.with(Mul, &w[0])?)?])
}
