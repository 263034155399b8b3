// exp, tanh and erf in f32 with no branch and no call, so that a CPU's compiler vectorises the
// loops around them. Networks spend their elementwise time in these three. Each is within 2 ulp;
// the polynomials are minimax fits on the ranges named.

INLINE float with_sign_of(float magnitude, float x) {
    return as_float(as_uint(magnitude) | (as_uint(x) & 0x80000000));
}

INLINE float without_sign(float x) { return as_float(as_uint(x) & 0x7FFFFFFF); }

INLINE float exp_f32(float x) {
    x = x > 89.0f ? 89.0f : x;
    x = x < -104.0f ? -104.0f : x;
    // x = n ln 2 + r, with |r| <= ln 2 / 2. Beside 1.5 * 2^23 only whole numbers exist.
    const float shifted = multiply_add_f32(x, M_LOG2E_F, 0x1.8p23f), n = shifted - 0x1.8p23f;
    const float r = multiply_add_f32(n, -1.42860677e-6f, multiply_add_f32(n, -0.693145752f, x));
    float sum = 1.381460228e-3f;
    sum = multiply_add_f32(sum, r, 8.368715644e-3f);
    sum = multiply_add_f32(sum, r, 4.166838899e-2f);
    sum = multiply_add_f32(sum, r, 1.666652113e-1f);
    sum = multiply_add_f32(sum, r, 4.999999404e-1f);
    sum = multiply_add_f32(sum, r * r, r);
    // 2^n in two factors, so that the result overflows and underflows as it should.
    const int power = as_int(as_uint(shifted) - 0x4B400000), first = power >> 1;
    return (sum + 1.0f) * as_float((uint)(first + 127) << 23) * as_float((uint)(power - first + 127) << 23);
}

INLINE float tanh_f32(float x) {
    const float size = without_sign(x), square = x * x;
    float near = -5.717044696e-3f;  // up to 0.625
    near = multiply_add_f32(near, square, 2.065058611e-2f);
    near = multiply_add_f32(near, square, -5.374349654e-2f);
    near = multiply_add_f32(near, square, 1.333149076e-1f);
    near = multiply_add_f32(near, square, -3.333328366e-1f);
    near = multiply_add_f32(near, square * size, size);
    const float far = 1.0f - 2.0f / (exp_f32(2.0f * size) + 1.0f);
    return with_sign_of(size < 0.625f ? near : far, x);
}

INLINE float erf_f32(float x) {
    const float size = without_sign(x) > 4.0f ? 4.0f : without_sign(x), square = size * size;
    float near = 7.889122935e-5f;  // up to 1
    near = multiply_add_f32(near, square, -8.020842215e-4f);
    near = multiply_add_f32(near, square, 5.189535674e-3f);
    near = multiply_add_f32(near, square, -2.685444430e-2f);
    near = multiply_add_f32(near, square, 1.128360033e-1f);
    near = multiply_add_f32(near, square, -3.761262596e-1f);
    near = multiply_add_f32(near, square, 1.283791661e-1f);
    near = multiply_add_f32(near, size, size);
    float far = -1.413368045e-5f;  // log(erfc(x)) / x, from 1 to 4
    far = multiply_add_f32(far, size, 3.523305932e-4f);
    far = multiply_add_f32(far, size, -3.764653811e-3f);
    far = multiply_add_f32(far, size, 2.402549610e-2f);
    far = multiply_add_f32(far, size, -1.065490916e-1f);
    far = multiply_add_f32(far, size, -6.349583268e-1f);
    far = multiply_add_f32(far, size, -1.128697157f);
    return with_sign_of(size < 1.0f ? near : 1.0f - exp_f32(far * size), x);
}
