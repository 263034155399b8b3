// The format of f32, and the constants and series that its functions are made from.
//
// Each series interpolates its function at the Chebyshev points of the range that it names, with
// as few terms as keep its error below that of rounding. A pair is a value and what rounding it
// left over.

const FRACTION_WIDTH_f32 = 23u;
const BIAS_f32 = 127;
const SIGN_f32 = 0x80000000u;
const INFINITE_f32 = 0x7F800000u;
// The lowest bit of the exponent.
const UNIT_f32 = 0x00800000u;

// `exp` of a larger magnitude is zero or infinite.
const EXP_RANGE_f32: f32 = 110.0;

// The first part is short enough for its product with any exponent to be exact.
const LN_2_f32 = vec2<f32>(0.693145751953125, 1.4286068e-06);
const LOG10_E_f32 = vec2<f32>(0.4342945, -1.010305e-08);
const TWO_THIRDS_f32 = vec2<f32>(0.6666667, -1.9868216e-08);
const HALF_PI_f32 = vec2<f32>(1.5707964, -4.371139e-08);

// Up to this angle, the number of quarter turns has exact products with the first three parts.
const SMALL_ANGLE_f32: f32 = 400.0;
const HALF_PI_PARTS_f32 = vec4<f32>(
    1.570770263671875,
    2.6063062250614166e-05,
    6.077094383272197e-11,
    6.123234e-17,
);

// The binary digits of 2 / pi, from one word before the point.
const TWO_OVER_PI_f32 = array<u32, 8>(
    0x00000000u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u,
    0xF534DDC0u, 0xDB629599u, 0x3C439041u, 0xFE5163ABu,
);

// (exp(x) - 1 - x) / x^2 for |x| <= 0.35.
fn exp_series_f32(x: f32) -> f32 {
    var sum: f32 = 0.0001989197;
    sum = sum * x + 0.0013934532;
    sum = sum * x + 0.0083333105;
    sum = sum * x + 0.041666456;
    sum = sum * x + 0.16666667;
    sum = sum * x + 0.5;
    return sum;
}

// (2 atanh(s) - 2 s - 2 s^3 / 3) / s^5 for x = s^2 <= 0.0295.
fn log_series_f32(x: f32) -> f32 {
    var sum: f32 = 0.1912243;
    sum = sum * x + 0.2220469;
    sum = sum * x + 0.2857153;
    sum = sum * x + 0.4;
    return sum;
}

// (sin(s) - s) / s^3 for x = s^2 <= 0.62.
fn sin_series_f32(x: f32) -> f32 {
    var sum: f32 = 2.7248366e-06;
    sum = sum * x - 0.00019840074;
    sum = sum * x + 0.008333332;
    sum = sum * x - 0.16666667;
    return sum;
}

// (cos(s) - 1) / s^2 for x = s^2 <= 0.62.
fn cos_series_f32(x: f32) -> f32 {
    var sum: f32 = 2.4462075e-05;
    sum = sum * x - 0.0013887576;
    sum = sum * x + 0.04166665;
    sum = sum * x - 0.5;
    return sum;
}

// (atan(s) - s) / s^3 for x = s^2 <= 1.
fn atan_series_f32(x: f32) -> f32 {
    var sum: f32 = -0.0023869972;
    sum = sum * x + 0.013507771;
    sum = sum * x - 0.03587154;
    sum = sum * x + 0.06250169;
    sum = sum * x - 0.0865688;
    sum = sum * x + 0.110337645;
    sum = sum * x - 0.14278568;
    sum = sum * x + 0.1999974;
    sum = sum * x - 0.3333333;
    return sum;
}

// erf(s) / s - 1 for x = s^2 <= 1.
fn erf_series_f32(x: f32) -> f32 {
    var sum: f32 = 7.875875e-05;
    sum = sum * x - 0.00080168643;
    sum = sum * x + 0.0051890872;
    sum = sum * x - 0.026854211;
    sum = sum * x + 0.11283594;
    sum = sum * x - 0.37612626;
    sum = sum * x + 0.12837917;
    return sum;
}

// erfc(s) exp(s^2) for x = (s - 2.5) / (s + 2.5) and 1 <= s <= 6.
fn erfc_series_f32(x: f32) -> f32 {
    var sum: f32 = 0.0008172641;
    sum = sum * x - 0.0025642593;
    sum = sum * x - 0.0039849924;
    sum = sum * x + 0.03991397;
    sum = sum * x - 0.12503351;
    sum = sum * x + 0.25171348;
    sum = sum * x - 0.37173674;
    sum = sum * x + 0.21080637;
    return sum;
}
