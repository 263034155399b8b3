// Float arithmetic, for each type REAL with the unsigned BITS and the signed KEY of its width.
//
// WGSL lets a driver assume that no value is NaN or infinite and ignore the sign of zero, so those
// are made and tested as bits.
//
// What an expression may repeat many times joins conditions with `&` and `|`. Each `&&` is a branch,
// and SwiftShader takes minutes to compile a loop with a few dozen of those in a row.

fn infinity_REAL() -> REAL {
    return bitcast<REAL>(INFINITE_REAL + BITS(args.zero));
}

fn nan_REAL() -> REAL {
    return bitcast<REAL>(INFINITE_REAL + UNIT_REAL / 2 + BITS(args.zero));
}

fn magnitude_bits_REAL(x: REAL) -> BITS {
    return bitcast<BITS>(x) & ~SIGN_REAL;
}

fn is_nan_REAL(x: REAL) -> bool {
    return magnitude_bits_REAL(x) > INFINITE_REAL;
}

fn is_infinite_REAL(x: REAL) -> bool {
    return magnitude_bits_REAL(x) == INFINITE_REAL;
}

fn is_finite_REAL(x: REAL) -> bool {
    return magnitude_bits_REAL(x) < INFINITE_REAL;
}

fn is_zero_REAL(x: REAL) -> bool {
    return magnitude_bits_REAL(x) == 0;
}

fn has_sign_REAL(x: REAL) -> bool {
    return bitcast<KEY>(x) < 0;
}

fn with_sign_REAL(x: REAL, negative: bool) -> REAL {
    return bitcast<REAL>(magnitude_bits_REAL(x) | select(BITS(0), SIGN_REAL, negative));
}

// `result`, or `x` if that is NaN.
fn unless_nan_REAL(result: REAL, x: REAL) -> REAL {
    return select(result, x, is_nan_REAL(x));
}

// An odd function of `x`, from its value at the magnitude of `x`.
fn odd_REAL(result: REAL, x: REAL) -> REAL {
    return with_sign_REAL(unless_nan_REAL(result, x), has_sign_REAL(x));
}

// A signed integer that compares as `x` sorts: the zeros are equal, and NaN is the largest.
fn order_REAL(x: REAL) -> KEY {
    let magnitude = KEY(magnitude_bits_REAL(x));
    return select(select(magnitude, -magnitude, has_sign_REAL(x)), HIGHEST_KEY, is_nan_REAL(x));
}

fn identity_add_REAL() -> REAL {
    return 0.0;
}

fn identity_mul_REAL() -> REAL {
    return 1.0;
}

fn identity_max_REAL() -> REAL {
    return neg_REAL(infinity_REAL());
}

fn identity_min_REAL() -> REAL {
    return infinity_REAL();
}

fn neg_REAL(x: REAL) -> REAL {
    return bitcast<REAL>(bitcast<BITS>(x) ^ SIGN_REAL);
}

fn abs_REAL(x: REAL) -> REAL {
    return bitcast<REAL>(magnitude_bits_REAL(x));
}

fn floor_REAL(x: REAL) -> REAL {
    return odd_REAL(floor(x), x);
}

fn ceil_REAL(x: REAL) -> REAL {
    return odd_REAL(ceil(x), x);
}

// Mesa's CPU driver leaves an f64 above 2^24 as it is in `round` and `trunc`.
fn round_REAL(x: REAL) -> REAL {
    let below = floor(abs(x));
    let rest = opaque_REAL(abs(x) - below);
    let up = (rest > 0.5) | ((rest == 0.5) & (floor(0.5 * below) != 0.5 * below));
    return odd_REAL(select(below, below + 1.0, up), x);
}

fn trunc_REAL(x: REAL) -> REAL {
    return odd_REAL(floor(abs(x)), x);
}

fn add_REAL(a: REAL, b: REAL) -> REAL {
    return a + b;
}

fn sub_REAL(a: REAL, b: REAL) -> REAL {
    return a - opaque_REAL(b);
}

fn mul_REAL(a: REAL, b: REAL) -> REAL {
    return a * b;
}

fn max_REAL(a: REAL, b: REAL) -> REAL {
    return unless_nan_REAL(unless_nan_REAL(select(b, a, a >= b), b), a);
}

fn min_REAL(a: REAL, b: REAL) -> REAL {
    return unless_nan_REAL(unless_nan_REAL(select(b, a, a <= b), b), a);
}

fn eq_REAL(a: REAL, b: REAL) -> bool {
    return (order_REAL(a) == order_REAL(b)) & !is_nan_REAL(b);
}

fn ne_REAL(a: REAL, b: REAL) -> bool {
    return !eq_REAL(a, b);
}

fn lt_REAL(a: REAL, b: REAL) -> bool {
    return (order_REAL(a) < order_REAL(b)) & !is_nan_REAL(b);
}

fn le_REAL(a: REAL, b: REAL) -> bool {
    return (order_REAL(a) <= order_REAL(b)) & !is_nan_REAL(b);
}

// Casts truncate, saturate and take NaN to 0. WGSL's own stop at the last integer that REAL holds.
fn to_u8_REAL(x: REAL) -> i32 {
    return clamp(to_i32_REAL(x), 0, 255);
}

fn to_i8_REAL(x: REAL) -> i32 {
    return clamp(to_i32_REAL(x), -128, 127);
}

fn to_u16_REAL(x: REAL) -> i32 {
    return clamp(to_i32_REAL(x), 0, 65535);
}

fn to_i16_REAL(x: REAL) -> i32 {
    return clamp(to_i32_REAL(x), -32768, 32767);
}

fn to_i32_REAL(x: REAL) -> i32 {
    return select(select(i32(x), HIGHEST_i32, x >= 0x1p31), 0, is_nan_REAL(x));
}

fn to_u32_REAL(x: REAL) -> u32 {
    return select(select(u32(x), HIGHEST_u32, x >= 0x1p32), 0u, is_nan_REAL(x));
}

fn to_i64_REAL(x: REAL) -> i64 {
    return select(select(i64(x), HIGHEST_i64, x >= 0x1p63), 0li, is_nan_REAL(x));
}

// A magnitude as `digits * 2^exponent`, with the leading bit of `digits` at UNIT.
struct Parts_REAL {
    digits: BITS,
    exponent: i32,
}

// Of a finite value other than 0. This is exact for a subnormal one, which arithmetic may flush.
fn parts_REAL(x: REAL) -> Parts_REAL {
    let bits = magnitude_bits_REAL(x);
    let subnormal = bits < UNIT_REAL;
    let normal = select(bits, bitcast<BITS>(REAL(bits)), subnormal);
    let offset = BIAS_REAL + i32(FRACTION_WIDTH_REAL);
    let exponent = i32(normal >> FRACTION_WIDTH_REAL) - select(offset, 2 * offset - 1, subnormal);
    return Parts_REAL((normal & (UNIT_REAL - 1)) | UNIT_REAL, exponent);
}

// For an exponent that a normal value can have.
fn power_of_two_REAL(exponent: i32) -> REAL {
    return bitcast<REAL>(BITS(exponent + BIAS_REAL) << FRACTION_WIDTH_REAL);
}

// `x * 2^exponent`, in two steps so that it can reach either end of the range.
fn scale_REAL(x: REAL, exponent: i32) -> REAL {
    let half = exponent >> 1u;
    return opaque_REAL(x * power_of_two_REAL(half)) * power_of_two_REAL(exponent - half);
}

fn sqrt_REAL(x: REAL) -> REAL {
    let parts = parts_REAL(x);
    let digits = REAL(parts.digits << u32(parts.exponent & 1));
    let root = root_REAL(digits) * power_of_two_REAL(parts.exponent >> 1u);
    let unsigned = select(select(x, root, is_finite_REAL(x)), nan_REAL(), has_sign_REAL(x));
    return select(unsigned, x, is_zero_REAL(x));
}

fn rsqrt_REAL(x: REAL) -> REAL {
    return div_REAL(1.0, sqrt_REAL(x));
}

// Whether a truncated remainder lies on the other side of zero from its divisor.
fn strays_REAL(remainder: REAL, divisor: REAL) -> bool {
    return !is_zero_REAL(remainder) && has_sign_REAL(remainder) != has_sign_REAL(divisor);
}

// What remains of `a` with its own sign or, if `flooring`, with that of `b`. This is long division
// of the digits, as many at a time as a word has room for.
fn remainder_REAL(a: REAL, b: REAL, flooring: bool) -> REAL {
    if !is_finite_REAL(a) || is_nan_REAL(b) || is_zero_REAL(b) {
        return nan_REAL();
    }
    if magnitude_bits_REAL(a) < magnitude_bits_REAL(b) {
        return select(a, a + b, flooring && strays_REAL(a, b));
    }
    const ROOM = i32(WIDTH_BITS - FRACTION_WIDTH_REAL - 1u);
    let dividend = parts_REAL(a);
    let divisor = parts_REAL(b);
    var rest = dividend.digits;
    for (var places = dividend.exponent - divisor.exponent; places >= 0; places -= ROOM) {
        rest = (rest << u32(min(places, ROOM))) % divisor.digits;
    }
    let turned = flooring && rest != 0 && strays_REAL(a, b);
    rest = select(rest, divisor.digits - rest, turned);
    return with_sign_REAL(scale_REAL(REAL(rest), divisor.exponent), has_sign_REAL(a) != turned);
}

fn fmod_REAL(a: REAL, b: REAL) -> REAL {
    return remainder_REAL(a, b, false);
}

fn rem_REAL(a: REAL, b: REAL) -> REAL {
    return remainder_REAL(a, b, true);
}

fn floor_div_REAL(a: REAL, b: REAL) -> REAL {
    let remainder = fmod_REAL(a, b);
    let multiple = select(opaque_REAL(sub_REAL(a, remainder)), a, is_zero_REAL(b));
    let whole = round_REAL(div_REAL(multiple, b)) - REAL(strays_REAL(remainder, b));
    return with_sign_REAL(whole, has_sign_REAL(a) != has_sign_REAL(b));
}
