// The transcendental functions of f32 with no branch and no call, so that a CPU's compiler vectorises the loops around
// them. Each is within 4 ulp, whether or not `multiply_add` rounds once. The polynomials are minimax fits on the ranges
// named, with the highest power first.

INLINE float with_sign_of(float magnitude, float x) {
    return as_float(as_uint(magnitude) | (as_uint(x) & 0x80000000));
}

INLINE float without_sign(float x) { return as_float(as_uint(x) & 0x7FFFFFFF); }

// The first 12 bits of `x`. The product of two such numbers is exact.
INLINE float leading_bits(float x) { return as_float(as_uint(x) & 0xFFFFF000); }

// A number that is more precise than an f32, as a sum.
typedef struct { float high, low; } float_pair_t;

// By Horner's rule. The loop's bound is a constant, or it would not be unrolled before the vectoriser looks.
#define MOST_TERMS 9
INLINE float polynomial(float x, const float *coefficients, int count) {
    float sum = coefficients[0];
    UNROLL for (int i = 1; i < MOST_TERMS; i++) if (i < count) sum = multiply_add_f32(sum, x, coefficients[i]);
    return sum;
}

#define POLYNOMIAL(x, coefficients) polynomial(x, coefficients, sizeof(coefficients) / sizeof(float))

// ln 2 in two parts. The product of the first with any exponent is exact.
#define LN2_HIGH 0.693145752f
#define LN2_LOW 1.42860677e-6f

#include "lib/branchless/exponentials.cl"
#include "lib/branchless/logarithms.cl"
#include "lib/branchless/trigonometry.cl"
