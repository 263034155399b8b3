//! Special functions, composed of the elementary ones so that they fuse and are the same on every backend.
//!
//! Each evaluates all of its branches. One that is discarded is given an argument at which it is finite.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, TAU};

use crate::{DType, Result, Tensor};

/// A minimax fit of `erfinv(y) / y` in `w = -log(1 - y²)`, for every f32 under 1. Its relative error is 4e-9.
const ERFINV_NUMERATOR: [f64; 6] =
    [0.886_226_95, 0.304_054_02, 0.059_009_269, 7.700_573_7e-3, 6.422_833_5e-4, 2.596_146_3e-5];
const ERFINV_DENOMINATOR: [f64; 6] =
    [1.0, 0.081_288_926, 0.032_270_905, 1.817_102_2e-3, 1.863_098_2e-4, 1.414_683_5e-6];
const EULER: f64 = 0.577_215_664_901_532_9;
/// `B(2k) / (2k (2k - 1))`, of Stirling's series.
const STIRLING: [f64; 8] = [
    1.0 / 12.0,
    -1.0 / 360.0,
    1.0 / 1260.0,
    -1.0 / 1680.0,
    1.0 / 1188.0,
    -691.0 / 360_360.0,
    1.0 / 156.0,
    -3617.0 / 122_400.0,
];
/// From here on, that series is as exact as f64.
const STIRLING_FROM: f64 = 8.5;

/// # Special functions
impl Tensor {
    /// `1 - erf(x)`, which keeps its digits where it is tiny.
    #[doc = example!([0.0f32, 1.0, -9.0], "x.erfc()", "[1.     0.1573 2.    ]")]
    #[track_caller]
    pub fn erfc(&self) -> Self {
        self.real_function("erfc", |x| {
            let is_tail = x.gt(0.5);
            is_tail.if_else(tail_of_erfc(&is_tail.if_else(x.clamp_max(30), 1)), 1.0 - x.erf())
        })
    }

    /// The inverse of [`erf`](Self::erf). It is infinite at ±1, and NaN beyond.
    #[doc = example!([0.0f32, 0.5], "x.erfinv()", "[0.     0.4769]")]
    #[track_caller]
    pub fn erfinv(&self) -> Self {
        self.elementwise("erfinv", || {
            self.in_full_precision(|y| {
                let (plain, size) = (y.detach(), y.detach().abs());
                let root = match y.dtype() {
                    DType::F64 => {
                        let root = inverse_of_erf(&size.lt(1).if_else(&size, 0))?;
                        size.lt(1).if_else(root, f64::NAN) * plain.sign()
                    }
                    _ => {
                        let w = -((1.0 - &size) * (1.0 + &size)).log();
                        polynomial(&w, ERFINV_NUMERATOR) / polynomial(&w, ERFINV_DENOMINATOR)
                            * &plain
                    }
                };
                size.eq(1)
                    .if_else(plain * f64::INFINITY, root)
                    .with_rule([y], |dx, x| Ok([dx * x.square().exp() / FRAC_2_SQRT_PI]))
            })
        })
    }

    /// The logarithm of the magnitude of the gamma function. It is infinite at 0 and at the negative integers.
    #[doc = example!([1.0f32, 2.0, 5.0], "x.lgamma().exp().round()", "[ 1.  1. 24.]")]
    #[doc(alias = "gammaln")]
    #[track_caller]
    pub fn lgamma(&self) -> Self {
        self.real_function("lgamma", |x| {
            let size = x.isinf().if_else(1, x.abs());
            let (of_size, is_negative) = (lgamma_of_positive(&size), x.lt(0));
            // Euler's reflection formula.
            let mirrored = is_negative.if_else(&size, 0.5);
            let sine = ((&mirrored - mirrored.round()) * PI).sin().abs();
            let reflected =
                PI.ln() - mirrored.log() - sine.log() - is_negative.if_else(&of_size, 0);
            x.isinf().if_else(f64::INFINITY, is_negative.if_else(reflected, of_size))
        })
    }

    /// `sin(πx) / (πx)`, which is 1 at 0.
    #[doc = example!([0.0f32, 0.5, 2.0], "x.sinc()", "[1.     0.6366 0.    ]")]
    #[track_caller]
    pub fn sinc(&self) -> Self {
        self.real_function("sinc", |x| {
            let is_small = x.abs().lt(0.05);
            let (small, large) = (is_small.if_else(x, 0), is_small.if_else(1, x));
            let whole = large.round();
            let sine = ((&large - &whole) * PI).sin() * (1.0 - (whole % 2.0) * 2.0);
            let terms = (0..6)
                .map(|k: i32| (-1f64).powi(k) / (1..=2 * k + 1).map(f64::from).product::<f64>());
            is_small.if_else(polynomial(&(small * PI).square(), terms), sine / (large * PI))
        })
    }
}

/// The polynomial with these `coefficients`, the constant one first.
fn polynomial(
    x: &Tensor,
    coefficients: impl IntoIterator<Item = f64, IntoIter: DoubleEndedIterator>,
) -> Tensor {
    coefficients.into_iter().rev().fold(x * 0.0, |sum, coefficient| sum * x + coefficient)
}

/// `erfc(x)` from 0.5 to 30: the trapezoid rule on its integral, with the correction for the pole (Chiarella and
/// Reichel, 1968). With steps of `h`, the error is about `exp(-(π / h)²)`.
fn tail_of_erfc(x: &Tensor) -> Tensor {
    let (step, count) = if x.dtype() == DType::F64 { (0.5, 12) } else { (0.75, 5) };
    let square = x.square();
    let term = |k: i32| (f64::from(k) * step).powi(2);
    let sum = (1..=count)
        .rev()
        .fold(0.5 / &square, |sum, k| sum + (-term(k)).exp() / (&square + term(k)));
    // The square of `head` is exact, so the exponent is not rounded.
    let head = (x * 64.0).round() / 64.0;
    let decay = (-head.square()).exp() * ((&head - x) * (x + &head)).exp();
    let pole = 2.0 / (x.clamp_max(PI / step) * (TAU / step)).expm1();
    sum * x * (2.0 * step / PI) * decay - x.lt(PI / step).if_else(pole, 0)
}

/// The inverse on `0..1` in f64: Winitzki's approximation, and then Halley's method.
fn inverse_of_erf(y: &Tensor) -> Result<Tensor> {
    const A: f64 = 0.147;
    let log = y.log1p() + (-y).log1p();
    let middle = &log * 0.5 + 2.0 / (PI * A);
    let guess = ((middle.square() - log / A).sqrt() - middle).abs().sqrt();
    let mut x = y.lt(0.05).if_else(y / FRAC_2_SQRT_PI, guess);
    for _ in 0..3 {
        // Stored, so that every step runs the same kernel.
        x.realize()?;
        let excess = x.gt(0.5).if_else(1.0 - y - tail_of_erfc(&x.clamp_min(0.5)), x.erf() - y);
        let step = excess * x.square().exp() / FRAC_2_SQRT_PI;
        x = &x - &step / (&x * &step + 1.0);
    }
    Ok(x)
}

fn lgamma_of_positive(x: &Tensor) -> Tensor {
    let is_wide = x.dtype() == DType::F64;
    let is_large = x.ge(STIRLING_FROM);
    let large = is_large.if_else(x, STIRLING_FROM);
    let series = polynomial(
        &large.reciprocal().square(),
        STIRLING[..if is_wide { 8 } else { 3 }].iter().copied(),
    );
    let stirling =
        (&large - 0.5) * (large.log() - 1.0) + (series / &large + (0.5 * TAU.ln() - 0.5));

    // The others are brought to `2 + z`, where the Taylor series keeps its digits beside the roots at 1 and 2.
    let small = is_large.if_else(2, x);
    let whole = small.round();
    let z = &small - &whole;
    let coefficient = |k: i32| {
        if k == 1 { 1.0 - EULER } else { (-1f64).powi(k) * zeta_less_one(k) / f64::from(k) }
    };
    let near_two = polynomial(&z, (1..=if is_wide { 27 } else { 11 }).map(coefficient)) * &z;
    let rising = (2..8)
        .fold(whole.eq(0).if_else(&z, 1), |product, k| product * whole.gt(k).if_else(&z + k, 1))
        .log();
    let shift = whole.lt(2).if_else(-z.log1p() - &rising, &rising);
    is_large.if_else(stirling, near_two + shift)
}

/// `ζ(k) - 1` for `k` from 2 on, by the Euler-Maclaurin formula.
fn zeta_less_one(k: i32) -> f64 {
    const END: f64 = 64.0;
    let (s, last) = (f64::from(k), END.powi(-k));
    let third = s * (s + 1.0) * (s + 2.0) / END.powi(3);
    let fifth = third * (s + 3.0) * (s + 4.0) / END.powi(2);
    let tail = last * (END / (s - 1.0) + 0.5 + s / END / 12.0 - third / 720.0 + fifth / 30_240.0);
    (2..END as i32).rev().fold(tail, |sum, n| sum + f64::from(n).powi(-k))
}
