// Exponentials, logarithms and their kin, for each type REAL.
//
// WGSL has none for f64, and allows those for f32 errors of hundreds of ulp. These are within a
// few, whether or not the device fuses multiplication and addition.

// A pair holds a value and what rounding it left over, which doubles the precision.
alias Pair_REAL = vec2<REAL>;

fn exact_sum_REAL(a: REAL, b: REAL) -> Pair_REAL {
    let sum = opaque_REAL(opaque_REAL(a) + opaque_REAL(b));
    let from_b = opaque_REAL(sum - a);
    let from_a = opaque_REAL(sum - from_b);
    return vec2(sum, opaque_REAL(a - from_a) + opaque_REAL(b - from_b));
}

// The same in half the steps, if `larger` is 0 or its exponent is no less than that of `smaller`. Dekker's Fast2Sum.
fn ordered_sum_REAL(larger: REAL, smaller: REAL) -> Pair_REAL {
    let addend = opaque_REAL(smaller);
    let sum = opaque_REAL(larger + addend);
    return vec2(sum, opaque_REAL(addend - opaque_REAL(sum - larger)));
}

// Two values of half the digits each, whose products are exact.
fn halves_REAL(x: REAL) -> vec2<REAL> {
    const DROPPED = FRACTION_WIDTH_REAL / 2u + 1u;
    let upper = bitcast<REAL>((bitcast<BITS>(x) >> DROPPED) << DROPPED);
    return vec2(upper, opaque_REAL(x - upper));
}

fn pair_product_REAL(a: Pair_REAL, b: Pair_REAL) -> Pair_REAL {
    let product = opaque_REAL(a.x * b.x);
    let p = halves_REAL(a.x);
    let q = halves_REAL(b.x);
    let rest = opaque_REAL(opaque_REAL(opaque_REAL(p.x * q.x - product) + p.x * q.y) + p.y * q.x);
    return vec2(product, opaque_REAL(rest + p.y * q.y) + (a.x * b.y + a.y * b.x));
}

const LOG2_E = 1.4426950408889634;
const LN_2 = 0.6931471805599453;

// `exp(x) - 1` for |x| <= 0.35.
fn expm1_near_zero_REAL(x: REAL) -> REAL {
    return opaque_REAL(x + x * x * exp_series_REAL(x));
}

// `exp(x)` as `(1 + excess) * 2^exponent`.
struct Exponential_REAL {
    excess: REAL,
    exponent: i32,
}

fn exponential_REAL(x: REAL) -> Exponential_REAL {
    let doublings = round(x * LOG2_E);
    let rest = opaque_REAL(x - doublings * LN_2_REAL.x) - doublings * LN_2_REAL.y;
    return Exponential_REAL(expm1_near_zero_REAL(rest), i32(doublings));
}

// `exp(x) * 2^exponent`.
fn scaled_exp_REAL(x: REAL, exponent: i32) -> REAL {
    let power = exponential_REAL(clamp(x, -EXP_RANGE_REAL, EXP_RANGE_REAL));
    return unless_nan_REAL(scale_REAL(1.0 + power.excess, power.exponent + exponent), x);
}

fn exp_REAL(x: REAL) -> REAL {
    return scaled_exp_REAL(x, 0);
}

fn exp2_REAL(x: REAL) -> REAL {
    let bounded = clamp(x, -EXP_RANGE_REAL * LOG2_E, EXP_RANGE_REAL * LOG2_E);
    let whole = round(bounded);
    let excess = expm1_near_zero_REAL(opaque_REAL(bounded - whole) * LN_2);
    return unless_nan_REAL(scale_REAL(1.0 + excess, i32(whole)), x);
}

// Beyond this, 1 is lost beside `exp(x)`, and `exp(-x)` beside 1.
const SATURATION = 40.0;

// `exp(x) - 1` for `x` up to the saturation.
fn bounded_expm1_REAL(x: REAL) -> REAL {
    let power = exponential_REAL(clamp(x, -SATURATION, SATURATION));
    let scale = power_of_two_REAL(power.exponent);
    return scale * power.excess + opaque_REAL(scale - 1.0);
}

fn expm1_REAL(x: REAL) -> REAL {
    return odd_REAL(select(bounded_expm1_REAL(x), exp_REAL(x), x > SATURATION), x);
}

fn sinh_REAL(x: REAL) -> REAL {
    let grown = bounded_expm1_REAL(abs(x));
    let small = 0.5 * (grown + quotient_REAL(grown, grown + 1.0));
    return odd_REAL(select(small, scaled_exp_REAL(abs(x), -1), abs(x) > SATURATION), x);
}

fn cosh_REAL(x: REAL) -> REAL {
    let half = scaled_exp_REAL(abs_REAL(x), -1);
    return half + quotient_REAL(0.25, min(half, 0x1p60));
}

fn tanh_REAL(x: REAL) -> REAL {
    let grown = bounded_expm1_REAL(2.0 * abs(x));
    return odd_REAL(quotient_REAL(grown, grown + 2.0), x);
}

fn erf_REAL(x: REAL) -> REAL {
    let s = min(abs(x), 6.0);
    if s < 1.0 {
        return odd_REAL(s + s * erf_series_REAL(s * s), x);
    }
    return odd_REAL(1.0 - exp_REAL(-s * s) * erfc_series_REAL((s - 2.5) / (s + 2.5)), x);
}

// A finite magnitude other than 0 as `m * 2^e`, with `m` between the roots of 1/2 and 2: (m, e).
fn near_one_REAL(x: REAL) -> vec2<REAL> {
    let parts = parts_REAL(x);
    let m = bitcast<REAL>(parts.digits + (BITS(BIAS_REAL - 1) << FRACTION_WIDTH_REAL));
    let halve = m > 1.4142135;
    let exponent = parts.exponent + i32(FRACTION_WIDTH_REAL) + i32(halve);
    return vec2(opaque_REAL(select(m, 0.5 * m, halve)), REAL(exponent));
}

// With `f = m - 1` and `s = f / (m + 1)`, this is `2 atanh(s)`, whose first term is `f - s f`.
fn log_near_one_REAL(m: REAL) -> REAL {
    let f = opaque_REAL(m - 1.0);
    let s = quotient_REAL(f, m + 1.0);
    let square = s * s;
    let rest = square * (TWO_THIRDS_REAL.x + square * log_series_REAL(square));
    return opaque_REAL(f - s * opaque_REAL(f - rest));
}

// The logarithm of a finite magnitude other than 0, to twice the precision.
fn pair_log_REAL(x: REAL) -> Pair_REAL {
    let near = near_one_REAL(x);
    let f = opaque_REAL(near.x - 1.0);
    let divisor = ordered_sum_REAL(1.0, near.x);
    let estimate = opaque_REAL(f / divisor.x);
    let back = pair_product_REAL(vec2(estimate, 0.0), divisor);
    let s = vec2(estimate, (opaque_REAL(f - back.x) - back.y) / divisor.x);

    let square = pair_product_REAL(s, s);
    let series = ordered_sum_REAL(TWO_THIRDS_REAL.x, square.x * log_series_REAL(square.x) + TWO_THIRDS_REAL.y);
    let rest = pair_product_REAL(pair_product_REAL(square, s), series);
    let of_digits = ordered_sum_REAL(2.0 * s.x, rest.x);
    let of_all = ordered_sum_REAL(opaque_REAL(near.y * LN_2_REAL.x), of_digits.x);
    let left_over = opaque_REAL(of_all.y + opaque_REAL(of_digits.y + (2.0 * s.y + rest.y)));
    return ordered_sum_REAL(of_all.x, left_over + near.y * LN_2_REAL.y);
}

// A logarithm of `x`, given its value where `x` is positive and finite.
fn logarithm_REAL(result: REAL, x: REAL) -> REAL {
    let unsigned = select(select(x, result, is_finite_REAL(x)), nan_REAL(), has_sign_REAL(x));
    return select(unsigned, neg_REAL(infinity_REAL()), is_zero_REAL(x));
}

fn log_REAL(x: REAL) -> REAL {
    let near = near_one_REAL(x);
    let small = opaque_REAL(log_near_one_REAL(near.x) + near.y * LN_2_REAL.y);
    return logarithm_REAL(near.y * LN_2_REAL.x + small, x);
}

fn log2_REAL(x: REAL) -> REAL {
    let near = near_one_REAL(x);
    return logarithm_REAL(near.y + log_near_one_REAL(near.x) * LOG2_E, x);
}

// In pairs, so that a power of ten gives a whole number.
fn log10_REAL(x: REAL) -> REAL {
    let result = pair_product_REAL(pair_log_REAL(x), LOG10_E_REAL);
    return logarithm_REAL(result.x + opaque_REAL(result.y), x);
}

fn log1p_REAL(x: REAL) -> REAL {
    let sum = exact_sum_REAL(1.0, x);
    let rough = log_REAL(sum.x);
    return odd_REAL(select(rough, rough + sum.y / sum.x, is_finite_REAL(rough)), x);
}

// Beyond this, 1 is lost beside a square.
const LARGE = 0x1p28;

fn asinh_REAL(x: REAL) -> REAL {
    let s = min(abs(x), LARGE);
    let excess = s + quotient_REAL(s * s, 1.0 + root_REAL(1.0 + s * s));
    return odd_REAL(select(log1p_REAL(excess), log_REAL(abs_REAL(x)) + LN_2, s == LARGE), x);
}

fn acosh_REAL(x: REAL) -> REAL {
    let s = opaque_REAL(x - 1.0);
    let result = select(log1p_REAL(s + sqrt_REAL(s * (x + 1.0))), log_REAL(x) + LN_2, x > LARGE);
    return select(nan_REAL(), result, le_REAL(1.0, x));
}

fn atanh_REAL(x: REAL) -> REAL {
    let s = abs_REAL(x);
    let result = 0.5 * log1p_REAL(div_REAL(2.0 * s, 1.0 - s));
    return odd_REAL(select(nan_REAL(), result, le_REAL(s, 1.0)), x);
}

// `|x|^y` for finite operands, of which `x` is not 0. Rounding `y log(x)` would cost as many ulp as its size.
fn finite_pow_REAL(x: REAL, y: REAL) -> REAL {
    let exact = pair_product_REAL(pair_log_REAL(x), vec2(clamp(y, -0x1p70, 0x1p70), 0.0));
    let bounded = clamp(exact.x, -EXP_RANGE_REAL, EXP_RANGE_REAL);
    let doublings = round(bounded * LOG2_E);
    let small = select(REAL(0), exact.y, abs(exact.x) < EXP_RANGE_REAL) - doublings * LN_2_REAL.y;
    let rest = exact_sum_REAL(bounded - doublings * LN_2_REAL.x, small);
    let sum = ordered_sum_REAL(1.0, rest.x);
    let tail = rest.x * rest.x * exp_series_REAL(rest.x) + (sum.y + rest.y * sum.x);
    return scale_REAL(sum.x + opaque_REAL(tail), i32(doublings));
}

fn pow_REAL(x: REAL, y: REAL) -> REAL {
    if bitcast<BITS>(y) == BITS(BIAS_REAL + 1) << FRACTION_WIDTH_REAL {
        return x * x;
    }
    let is_ordinary = is_finite_REAL(x) && is_finite_REAL(y) && !is_zero_REAL(x);
    let power = finite_pow_REAL(x, y);
    if is_ordinary && !has_sign_REAL(x) {
        return power;
    }
    if is_zero_REAL(y) || eq_REAL(x, 1.0) {
        return 1.0;
    }
    let whole = eq_REAL(floor(y), y);
    let negative = is_finite_REAL(x) && lt_REAL(x, 0.0);
    if is_nan_REAL(x) || is_nan_REAL(y) || (negative && !whole) {
        return nan_REAL();
    }
    var magnitude = select(REAL(0), infinity_REAL(), lt_REAL(abs_REAL(x), 1.0) == has_sign_REAL(y));
    if eq_REAL(x, -1.0) {
        magnitude = 1.0;
    } else if is_ordinary {
        magnitude = power;
    }
    let odd = whole && ne_REAL(floor(0.5 * y), 0.5 * y);
    return with_sign_REAL(magnitude, odd && has_sign_REAL(x));
}
