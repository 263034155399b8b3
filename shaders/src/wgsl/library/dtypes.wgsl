// What is particular to each dtype.
//
// `encode` brings a value into a dtype that is narrower than a word and gives its bits; `decode`
// reads the low bits of a word. The conversions of f16 are written out because WGSL leaves the
// rounding of `pack2x16float` open, and lets both it and its inverse flush subnormal values. Where EXACT_HALVES
// is 1, the device does neither.

const WIDTH_i32 = 32u;
const WIDTH_u32 = 32u;
const WIDTH_i64 = 64u;
const WIDTH_u64 = 64u;
// Whether the device has a type of twice the width. The prelude says so for u32.
const WIDENS_u64 = 0u;
const LOWEST_i32 = i32(-2147483648);
const LOWEST_u32 = 0u;
const LOWEST_i64 = i64(-9223372036854775807 - 1);
const HIGHEST_i32 = 2147483647i;
const HIGHEST_u32 = 4294967295u;
const HIGHEST_i64 = 9223372036854775807li;

fn encode_bool(value: i32) -> u32 {
    return u32(value != 0);
}

fn decode_bool(word: u32) -> i32 {
    return i32((word & 0xFFu) != 0u);
}

fn encode_u8(value: i32) -> u32 {
    return u32(value) & 0xFFu;
}

fn decode_u8(word: u32) -> i32 {
    return i32(word & 0xFFu);
}

fn encode_i8(value: i32) -> u32 {
    return u32(value) & 0xFFu;
}

fn decode_i8(word: u32) -> i32 {
    return i32(word << 24u) >> 24u;
}

fn encode_u16(value: i32) -> u32 {
    return u32(value) & 0xFFFFu;
}

fn decode_u16(word: u32) -> i32 {
    return i32(word & 0xFFFFu);
}

fn encode_i16(value: i32) -> u32 {
    return u32(value) & 0xFFFFu;
}

fn decode_i16(word: u32) -> i32 {
    return i32(word << 16u) >> 16u;
}

// `bits` shifted right, rounded to nearest even.
fn shift_rounding(bits: u32, count: u32) -> u32 {
    return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

fn encode_bf16(value: f32) -> u32 {
    return select(shift_rounding(bitcast<u32>(value), 16u), 0x7FC0u, is_nan_f32(value));
}

fn decode_bf16(word: u32) -> f32 {
    return bitcast<f32>(word << 16u);
}

fn encode_f16(value: f32) -> u32 {
    @if EXACT_HALVES {
        // With `args.zero`, a driver cannot drop a rounding that is decoded again at once.
        return pack2x16float(vec2(value, 0.0)) | args.zero;
    } @else {
        return encode_f16_by_bits(value);
    }
}

fn decode_f16(word: u32) -> f32 {
    @if EXACT_HALVES {
        return unpack2x16float(word).x;
    } @else {
        return decode_f16_by_bits(word);
    }
}

fn encode_f16_by_bits(value: f32) -> u32 {
    let magnitude = magnitude_bits_f32(value);
    let normal = min(shift_rounding(magnitude - (112u << 23u), 13u), 0x7C00u);
    let subnormal = shift_rounding(
        (magnitude & 0x7FFFFFu) | 0x800000u,
        min(126u - (magnitude >> 23u), 25u),
    );
    let number = select(normal, subnormal, magnitude < (113u << 23u));
    return select(number, 0x7E00u, is_nan_f32(value)) | ((bitcast<u32>(value) >> 16u) & 0x8000u);
}

fn decode_f16_by_bits(word: u32) -> f32 {
    let magnitude = word & 0x7FFFu;
    let normal = (magnitude << 13u) + select(112u << 23u, 224u << 23u, magnitude >= 0x7C00u);
    let subnormal = bitcast<u32>(f32(magnitude) * 0x1p-24);
    return bitcast<f32>(select(normal, subnormal, magnitude < 0x400u) | ((word & 0x8000u) << 16u));
}

// SwiftShader rounds twice from 2^31 on. Half of such a value is an i32, and with a sticky bit it rounds the same way.
fn to_f32_u32(x: u32) -> f32 {
    return select(f32(i32(x)), 2.0 * f32(i32((x >> 1u) | (x & 1u))), x >= 0x80000000u);
}

// `order` gives a signed integer that compares as the value sorts.
fn order_i32(x: i32) -> i32 {
    return x;
}

fn order_u32(x: u32) -> i32 {
    return i32(x ^ 0x80000000u);
}

fn order_i64(x: i64) -> i64 {
    return x;
}

// A driver may contract, reorder and fold float arithmetic as if it were exact and finite. It
// cannot see through `opaque`, because it does not know that `args.zero` is 0.
fn opaque_f32(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) + args.zero);
}

fn opaque_f64(x: f64) -> f64 {
    return bitcast<f64>(bitcast<u64>(x) + u64(args.zero));
}

// `a / b` for operands and a result far from the ends of the range. A GPU divides through a
// reciprocal, to 2.5 ulp: one step with the exact residual brings that to the nearest value.
fn quotient_f32(a: f32, b: f32) -> f32 {
    if !COARSE_DIVISION {
        return a / b;
    }
    let inverse = 1.0 / b;
    let estimate = opaque_f32(a * inverse);
    return fma(opaque_f32(fma(-estimate, b, a)), inverse, estimate);
}

fn quotient_f64(a: f64, b: f64) -> f64 {
    return a / b;
}

fn div_f32(a: f32, b: f32) -> f32 {
    if !COARSE_DIVISION {
        return a / opaque_f32(b);
    }
    // The residual of a dividend this small, or the reciprocal of a divisor this large, would be
    // flushed to zero.
    let raised = select(1.0, 0x1p32, (abs(a) < 0x1p-90) & (abs(b) < 0x1p90));
    let scale = select(raised, 0.25, abs(b) > 0x1p126);
    let dividend = opaque_f32(a * scale);
    let divisor = opaque_f32(b * scale);
    let refined = quotient_f32(dividend, divisor);
    let usable = is_finite_f32(refined) & !is_zero_f32(refined);
    return select(dividend * (1.0 / divisor), refined, usable);
}

fn div_f64(a: f64, b: f64) -> f64 {
    return a / opaque_f64(b);
}

// The square root of a positive, finite, normal number.
fn root_f32(x: f32) -> f32 {
    let estimate = opaque_f32(sqrt(x));
    if !COARSE_DIVISION {
        return estimate;
    }
    return fma(opaque_f32(fma(-estimate, estimate, x)), 0.5 / estimate, estimate);
}

fn root_f64(x: f64) -> f64 {
    return sqrt(x);
}

// `exp` of a value that is at most 0, or NaN. Near zero, WGSL's own is within 4 ulp.
fn exp_not_positive_f32(x: f32) -> f32 {
    let doublings = round(max(x, -88.0) * LOG2_E);
    let rest = opaque_f32(x - doublings * LN_2_f32.x) - doublings * LN_2_f32.y;
    return exp(rest) * power_of_two_f32(i32(doublings));
}

fn exp_not_positive_f64(x: f64) -> f64 {
    return exp_f64(x);
}
