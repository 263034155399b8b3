// The exponential, and the functions that are made of it. See mod.cl.

// The whole number nearest to `x * scale`, which is small. Beside 1.5 * 2^23 no others exist.
typedef struct { float real; int integer; } whole_t;

INLINE whole_t nearest_whole(float x, float scale) {
    const float shifted = multiply_add_f32(x, scale, 0x1.8p23f);
    return (whole_t){shifted - 0x1.8p23f, as_int(as_uint(shifted) - 0x4B400000)};
}

// It keeps a NaN.
INLINE float clamped(float x, float low, float high) {
    x = x > high ? high : x;
    return x < low ? low : x;
}

INLINE float power_of_two(int power) { return as_float((uint)(power + 127) << 23); }

// In two factors, so that the result overflows and underflows as it should.
INLINE float times_power_of_two(float x, int power) {
    return x * power_of_two(power >> 1) * power_of_two(power - (power >> 1));
}

// (e^r - 1 - r) / r^2, for |r| <= ln 2 / 2.
INLINE float exp_series(float r) {
    const float terms[] = {1.973945618e-4f, 1.393508399e-3f, 8.333571255e-3f, 4.166646302e-2f, 1.666666567e-1f, 0.5f};
    return POLYNOMIAL(r, terms);
}

INLINE float reduced_exp(float r) { return multiply_add_f32(exp_series(r), r * r, r) + 1.0f; }

// e^x * 2^power, for a power of 0 or -1. With x = n ln 2 + r, e^x is 2^n e^r.
INLINE float scaled_exp(float x, int power) {
    x = clamped(x, -104.0f, 90.0f);
    const whole_t n = nearest_whole(x, M_LOG2E_F);
    const float r = multiply_add_f32(n.real, -LN2_LOW, multiply_add_f32(n.real, -LN2_HIGH, x));
    return times_power_of_two(reduced_exp(r), n.integer + power);
}

// e^x as `2^power * (1 + r + rest)`, in which `r` is exact and `rest` is small.
typedef struct { int power; float r, rest; } exp_parts_t;

INLINE exp_parts_t exp_parts(float_pair_t x) {
    const whole_t n = nearest_whole(x.high + x.low, M_LOG2E_F);
    const float high = multiply_add_f32(n.real, -LN2_HIGH, x.high), low = multiply_add_f32(n.real, -LN2_LOW, x.low);
    const float r = high + low;
    return (exp_parts_t){n.integer, r, multiply_add_f32(exp_series(r), r * r, high - r + low)};
}

INLINE float exp_f32(float x) { return scaled_exp(x, 0); }

INLINE float exp2_f32(float x) {
    x = clamped(x, -151.0f, 129.0f);
    const whole_t n = nearest_whole(x, 1.0f);
    return times_power_of_two(reduced_exp((x - n.real) * M_LN2_F), n.integer);
}

INLINE float expm1_f32(float x) {
    const exp_parts_t parts = exp_parts((float_pair_t){clamped(x, -20.0f, 89.0f), 0});
    // Half of the result, whose scale does not overflow.
    const float scale = power_of_two(parts.power - 1);
    const float halved = multiply_add_f32(scale, parts.rest, multiply_add_f32(scale, parts.r, scale - 0.5f));
    return without_sign(x) < 0x1p-25f ? x : 2.0f * halved;
}

INLINE float sinh_f32(float x) {
    const float size = without_sign(x), square = x * x, halved = scaled_exp(size, -1);
    const float terms[] = {2.783925083e-6f, 1.984263508e-4f, 8.333311416e-3f, 1.666666716e-1f};  // up to 1
    const float near = multiply_add_f32(POLYNOMIAL(square, terms), square * size, size);
    return with_sign_of(size < 1.0f ? near : halved - 0.25f / halved, x);
}

INLINE float cosh_f32(float x) {
    const float halved = scaled_exp(without_sign(x), -1);
    return halved + 0.25f / halved;
}

INLINE float tanh_f32(float x) {
    const float size = without_sign(x), square = x * x;
    const float terms[] = {-5.717044696e-3f, 2.065058611e-2f, -5.374349654e-2f, 1.333149076e-1f, -3.333328366e-1f};  // up to 0.625
    const float near = multiply_add_f32(POLYNOMIAL(square, terms), square * size, size);
    const float far = 1.0f - 2.0f / (exp_f32(2.0f * size) + 1.0f);
    return with_sign_of(size < 0.625f ? near : far, x);
}

INLINE float erf_f32(float x) {
    const float size = without_sign(x) > 4.0f ? 4.0f : without_sign(x);
    // erf(x) / x - 1 up to 1, and log(erfc(x)) / x from there to 4.
    const float near_terms[] = {7.889122935e-5f, -8.020842215e-4f, 5.189535674e-3f, -2.685444430e-2f,
                                1.128360033e-1f, -3.761262596e-1f, 1.283791661e-1f};
    const float far_terms[] = {-1.413368045e-5f, 3.523305932e-4f,  -3.764653811e-3f, 2.402549610e-2f,
                               -1.065490916e-1f, -6.349583268e-1f, -1.128697157f};
    const float near = multiply_add_f32(POLYNOMIAL(size * size, near_terms), size, size);
    const float far = 1.0f - exp_f32(POLYNOMIAL(size, far_terms) * size);
    return with_sign_of(size < 1.0f ? near : far, x);
}
