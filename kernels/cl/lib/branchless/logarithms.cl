// The logarithm, and the functions that are made of it. See mod.cl.

// ln x to some 28 bits, for a positive and finite `x`. The high part has 12.
//
// With x = 2^n (1 + f) and s = f / (2 + f), it is n ln 2 + 2 atanh(s).
INLINE float_pair_t precise_log(float x) {
    const int is_subnormal = x < FLT_MIN;
    const uint bits = as_uint(is_subnormal ? x * 0x1p23f : x);
    const int power = as_int(bits - as_uint(M_SQRT1_2_F)) >> 23;
    const float n = power - (is_subnormal ? 23 : 0), f = as_float(bits - ((uint)power << 23)) - 1.0f;

    const float inverse = 1.0f / (2.0f + f), s_high = leading_bits(f * inverse), f_high = leading_bits(f);
    const float remainder = multiply_add_f32(s_high, f_high - f, multiply_add_f32(s_high, -f_high, f - 2.0f * s_high));
    const float s_low = remainder * inverse, s = s_high + s_low, square = s * s;

    const float terms[] = {2.427987754e-1f, 2.849876881e-1f, 4.000097215e-1f, 6.666666269e-1f};  // up to 0.1716
    const float rest = multiply_add_f32(POLYNOMIAL(square, terms), square * s, multiply_add_f32(n, LN2_LOW, 2.0f * s_low));
    const float high = leading_bits(multiply_add_f32(n, LN2_HIGH, 2.0f * s_high + rest));
    return (float_pair_t){high, multiply_add_f32(n, LN2_HIGH, -high) + 2.0f * s_high + rest};
}

// `logarithm` if `x` is positive and finite, and otherwise what every logarithm of it is.
INLINE float log_or_limit(float x, float logarithm) {
    const float limit = x == 0 ? -INFINITY : x < 0 ? NAN : x;
    return (x > 0) & (x < INFINITY) ? logarithm : limit;
}

// If both high parts have 12 bits, that of the product is exact.
INLINE float_pair_t pair_product(float_pair_t a, float_pair_t b) {
    return (float_pair_t){a.high * b.high, multiply_add_f32(a.low, b.high + b.low, a.high * b.low)};
}

INLINE float rounded(float_pair_t x) { return x.high + x.low; }

INLINE float log_f32(float x) { return log_or_limit(x, rounded(precise_log(x))); }

INLINE float log2_f32(float x) {
    return log_or_limit(x, rounded(pair_product(precise_log(x), (float_pair_t){0x1.714p0f, 3.122283890e-4f})));
}

INLINE float log10_f32(float x) {
    return log_or_limit(x, rounded(pair_product(precise_log(x), (float_pair_t){0x1.bcap-2f, 9.038034075e-5f})));
}

INLINE float log1p_f32(float x) {
    const float sum = 1.0f + x;
    float_pair_t logarithm = precise_log(sum);
    // What rounding took from the sum, times the slope there.
    logarithm.low += (x - (sum - 1.0f)) / sum;
    return x == 0 ? x : log_or_limit(sum, rounded(logarithm));
}

// e^(y ln |x|). The parts keep so many bits that a power which an f32 holds, such as 3^2, comes out exact.
INLINE float pow_f32(float x, float y) {
    const float size = without_sign(x), y_high = leading_bits(y);
    const float_pair_t logarithm = precise_log(size), product = pair_product(logarithm, (float_pair_t){y_high, y - y_high});
    const float rough = y * log_or_limit(size, rounded(logarithm));
    const int is_in_range = without_sign(rough) < 105.0f;
    const exp_parts_t parts =
        exp_parts((float_pair_t){is_in_range ? product.high : clamped(rough, -105.0f, 105.0f), is_in_range ? product.low : 0});
    const float sum = 1.0f + parts.r;
    const float power = times_power_of_two(sum + (1.0f - sum + parts.r + parts.rest), parts.power);
    const float magnitude = (y == 0) | (x == 1) | ((x == -1) & (y == y)) ? 1.0f : power;

    // From 2^24 on, every number is even.
    const float count = without_sign(y) < 0x1p24f ? y : 0;
    const int whole = (int)count, is_whole = whole == count;
    const float sign = as_float(as_uint(x) & (is_whole ? (uint)whole << 31 : 0));
    return (x < 0) & (size < INFINITY) & !is_whole ? NAN : with_sign_of(magnitude, sign);
}

// Beyond this, the inverses of sinh and cosh are both ln 2x.
#define HUGE_ARGUMENT 0x1p30f

INLINE float asinh_f32(float x) {
    const float size = without_sign(x), square = x * x;
    const int is_huge = size > HUGE_ARGUMENT;
    const float excess = square / (1.0f + sqrt(1.0f + square));
    return with_sign_of(log1p_f32(size + (is_huge ? 0 : excess)) + (is_huge ? M_LN2_F : 0), x);
}

INLINE float acosh_f32(float x) {
    const float above = x - 1.0f, root = sqrt(multiply_add_f32(above, above, 2.0f * above));
    const int is_huge = x > HUGE_ARGUMENT;
    return x < 1.0f ? NAN : log1p_f32(above + (is_huge ? 0 : root)) + (is_huge ? M_LN2_F : 0);
}

INLINE float atanh_f32(float x) {
    const float size = without_sign(x);
    return with_sign_of(0.5f * log1p_f32(2.0f * size / (1.0f - size)), x);
}
