// The functions of one integer type. Included once for each type in use, with T as its dtype.
//
// Signed overflow is undefined in OpenCL C, so whatever may wrap is done without a sign.

#ifndef INTEGER_LIMITS
#define INTEGER_LIMITS
#define unsigned_i32 uint
#define unsigned_u32 uint
#define unsigned_i64 ulong
#define lowest_i32 INT_MIN
#define lowest_u32 0u
#define lowest_i64 LONG_MIN
#define highest_i32 INT_MAX
#define highest_u32 UINT_MAX
#define highest_i64 LONG_MAX
#endif

#define V VALUE(T)
#define U OF(unsigned, T)
#define SIGNED (OF(lowest, T) != 0)

INLINE int OF(is_nan, T)(V x) { return 0; }
INLINE V OF(neg, T)(V x) { return -(U)x; }
INLINE V OF(abs, T)(V x) { return x < 0 ? -(U)x : (U)x; }
INLINE V OF(not, T)(V x) { return ~x; }
INLINE V OF(add, T)(V a, V b) { return (U)a + (U)b; }
INLINE V OF(sub, T)(V a, V b) { return (U)a - (U)b; }
INLINE V OF(mul, T)(V a, V b) { return (U)a * (U)b; }
INLINE V OF(multiply_add, T)(V a, V b, V c) { return (U)a * (U)b + (U)c; }
INLINE V OF(max, T)(V a, V b) { return a >= b ? a : b; }
INLINE V OF(min, T)(V a, V b) { return a <= b ? a : b; }
INLINE V OF(shl, T)(V a, V count) { return (U)count < 8 * sizeof(V) ? (U)a << count : 0; }
INLINE V OF(shr, T)(V a, V count) { return (U)count < 8 * sizeof(V) ? a >> count : -(V)(a < 0); }

// Dividing by 0, or the lowest value by -1, traps on some devices even if the result goes unused.
INLINE V OF(safe_divisor, T)(V b) { return b == 0 || (SIGNED && b == (V)-1) ? 1 : b; }
INLINE V OF(fmod, T)(V a, V b) { return a % OF(safe_divisor, T)(b); }

INLINE V OF(rem, T)(V a, V b) {
    const V rest = OF(fmod, T)(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE V OF(floor_div, T)(V a, V b) {
    const V rest = OF(fmod, T)(a, b);
    const V quotient = a / OF(safe_divisor, T)(b) - (rest != 0 && (rest < 0) != (b < 0));
    return b == 0 ? 0 : SIGNED && b == (V)-1 ? OF(neg, T)(a) : quotient;
}

INLINE V OF(pow, T)(V base, V exponent) {
    if (exponent < 0) return base == 1 || base == (V)-1 ? (exponent & 1 ? base : 1) : 0;
    U power = 1;
    for (U square = base; exponent != 0; exponent >>= 1, square *= square) {
        if (exponent & 1) power *= square;
    }
    return power;
}

#undef V
#undef U
#undef SIGNED
