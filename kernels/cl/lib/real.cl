// The functions of one floating-point type. Included once for each type in use, with T as its dtype.
//
// The built-in max and min are undefined for NaN and infinity, so nothing here uses them.

#ifndef REAL_LIMITS
#define REAL_LIMITS
#define lowest_f32 (-INFINITY)
#define lowest_f64 (-(double)INFINITY)
#define highest_f32 INFINITY
#define highest_f64 ((double)INFINITY)

// Rust's `as`. The built-in saturating conversions do not take NaN to 0 on every driver.
#define SATURATE(type, x, low, high) \
    ((x) >= (high) ? (type)(high) : (x) <= (low) ? (type)(low) : (x) == (x) ? (type)(x) : 0)
#define saturate_u8(x) SATURATE(int, x, 0, 255)
#define saturate_i8(x) SATURATE(int, x, -128, 127)
#define saturate_u16(x) SATURATE(int, x, 0, 65535)
#define saturate_i16(x) SATURATE(int, x, -32768, 32767)
#define saturate_i32(x) SATURATE(int, x, INT_MIN, INT_MAX)
#define saturate_u32(x) SATURATE(uint, x, 0, UINT_MAX)
#define saturate_i64(x) SATURATE(long, x, LONG_MIN, LONG_MAX)
#endif

#define V VALUE(T)

INLINE int OF(is_nan, T)(V x) { return x != x; }
INLINE V OF(neg, T)(V x) { return -x; }
INLINE V OF(add, T)(V a, V b) { return a + b; }
INLINE V OF(sub, T)(V a, V b) { return a - b; }
INLINE V OF(mul, T)(V a, V b) { return a * b; }
INLINE V OF(max, T)(V a, V b) { return (a >= b) | (a != a) ? a : b; }
INLINE V OF(min, T)(V a, V b) { return (a <= b) | (a != a) ? a : b; }

// In one rounding if the device has an instruction for that; `fma` would be emulated if not.
INLINE V OF(multiply_add, T)(V a, V b, V c) {
#pragma OPENCL FP_CONTRACT ON
    return FAST_FMA ? fma(a, b, c) : a * b + c;
}

INLINE V OF(rem, T)(V a, V b) {
    const V rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE V OF(floor_div, T)(V a, V b) {
    const V rest = fmod(a, b);
    const V quotient = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return b == 0 ? a / b : quotient == 0 ? copysign((V)0, a / b) : quotient;
}

#if !(CPU_SHAPED && IS_F32)
INLINE V OF(exp, T)(V x) { return exp(x); }
INLINE V OF(erf, T)(V x) { return erf(x); }
// Some drivers stop one step short of 1.
INLINE V OF(tanh, T)(V x) { return fabs(x) > 20 ? copysign((V)1, x) : tanh(x); }
#else
#include "lib/branchless.cl"
#endif

#undef V
