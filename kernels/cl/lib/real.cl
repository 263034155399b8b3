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
INLINE V OF(exp2, T)(V x) { return exp2(x); }
INLINE V OF(expm1, T)(V x) { return expm1(x); }
INLINE V OF(log, T)(V x) { return log(x); }
INLINE V OF(log2, T)(V x) { return log2(x); }
INLINE V OF(log10, T)(V x) { return log10(x); }
INLINE V OF(log1p, T)(V x) { return log1p(x); }
INLINE V OF(sin, T)(V x) { return sin(x); }
INLINE V OF(cos, T)(V x) { return cos(x); }
INLINE V OF(tan, T)(V x) { return tan(x); }
INLINE V OF(asin, T)(V x) { return asin(x); }
INLINE V OF(acos, T)(V x) { return acos(x); }
INLINE V OF(atan, T)(V x) { return atan(x); }
INLINE V OF(sinh, T)(V x) { return sinh(x); }
INLINE V OF(cosh, T)(V x) { return cosh(x); }
INLINE V OF(asinh, T)(V x) { return asinh(x); }
INLINE V OF(acosh, T)(V x) { return acosh(x); }
INLINE V OF(atanh, T)(V x) { return atanh(x); }
INLINE V OF(erf, T)(V x) { return erf(x); }
INLINE V OF(pow, T)(V x, V y) { return pow(x, y); }
INLINE V OF(atan2, T)(V y, V x) { return atan2(y, x); }
// Some drivers stop one step short of 1.
INLINE V OF(tanh, T)(V x) { return fabs(x) > 20 ? copysign((V)1, x) : tanh(x); }
#else
#include "lib/branchless/mod.cl"
#endif

#undef V
