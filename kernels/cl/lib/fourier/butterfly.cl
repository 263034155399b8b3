// Complex arithmetic, and forward transforms that are short enough to stay in registers.
//
// From the prelude: DTYPE; IS_DOUBLE; POINT_REALS, the reals in a `point_t`. That is one complex number, or
// one from each of several transforms: its real parts are `.lo`, and its imaginary parts `.hi`.
//
// A `radix` must be a constant where it is passed, so that its loops unroll and its roots fold.

typedef VALUE(DTYPE) real_t;
typedef JOIN(VALUE(DTYPE), 2) complex_t;
typedef JOIN(VALUE(DTYPE), POINT_REALS) point_t;

#define LARGEST_RADIX 16

// Runs `statement` with `constant` declared as a constant that equals `radix`.
#define WITH_CONSTANT(constant, radix, statement) \
    switch (radix) { \
        case 16: { const int constant = 16; statement; } break; \
        case 8: { const int constant = 8; statement; } break; \
        case 4: { const int constant = 4; statement; } break; \
        case 2: { const int constant = 2; statement; } break; \
        case 3: { const int constant = 3; statement; } break; \
        case 5: { const int constant = 5; statement; } break; \
        default: { const int constant = 7; statement; } \
    }

// The radix for the next pass, when `rest` is what is left of the length.
INLINE int radix_for(int rest) {
    const int twos = rest & -rest;
    return twos > 1 ? min(twos, LARGEST_RADIX) : rest % 3 == 0 ? 3 : rest % 5 == 0 ? 5 : 7;
}

#if IS_DOUBLE
#define REAL(literal) literal
#else
#define REAL(literal) literal##f
#endif

#define PRODUCT(type, z, w) (type)(z.lo * w.lo - z.hi * w.hi, z.lo * w.hi + z.hi * w.lo)

INLINE complex_t times(complex_t z, complex_t w) {
#pragma OPENCL FP_CONTRACT ON
    return PRODUCT(complex_t, z, w);
}

INLINE point_t twiddled(point_t z, complex_t w) {
#pragma OPENCL FP_CONTRACT ON
    return PRODUCT(point_t, z, w);
}

INLINE point_t times_minus_i(point_t z) { return (point_t)(z.hi, -z.lo); }
INLINE point_t conjugate(point_t z) { return (point_t)(z.lo, -z.hi); }

// exp(-2 pi i k / n), for k < n. Integers take off whole quarter turns, and what is left is small
// enough for Taylor's series. This is quicker than a table, and needs no memory.
INLINE complex_t root(int k, int n) {
#pragma OPENCL FP_CONTRACT ON
    const real_t quarter = 1 / (real_t)n;
    const int quarters = (int)(4 * (real_t)k * quarter + REAL(0.5));
    const int rest = as_int(4u * k - (uint)quarters * n);
    const real_t x = rest * quarter * REAL(1.5707963267948966), y = -x * x;
#if IS_DOUBLE
    real_t s = 1.0 / 39916800 + y * (1.0 / 6227020800 + y * (1.0 / 1307674368000 + y * (1.0 / 355687428096000)));
    real_t c = 1.0 / 479001600 + y * (1.0 / 87178291200 + y * (1.0 / 20922789888000));
    s = 1.0 / 362880 + y * s;
    c = 1.0 / 3628800 + y * c;
#else
    real_t s = 1.0f / 362880, c = 1.0f / 3628800;
#endif
    s = x + x * y * (REAL(1.0) / 6 + y * (REAL(1.0) / 120 + y * (REAL(1.0) / 5040 + y * s)));
    c = 1 + y * (REAL(0.5) + y * (REAL(1.0) / 24 + y * (REAL(1.0) / 720 + y * (REAL(1.0) / 40320 + y * c))));
    const complex_t near = (quarters & 1) ? (complex_t)(-s, -c) : (complex_t)(c, -s);
    return (quarters & 2) ? -near : near;
}

// The powers of root(k, n), from the first on. Each is a product of few roots, so errors stay small.
INLINE void powers_of_root(const int radix, complex_t *powers, int k, int n) {
    UNROLL_FOR(point, radix) {
        const int low = point & -point;
        if (point > 0) powers[point] = low == point ? root(k * point, n) : times(powers[low], powers[point - low]);
    }
}

// Halves the transform again and again, which leaves its results in bit-reversed order.
INLINE void even_butterfly(const int radix, point_t *z) {
    UNROLL for (int level = 3; level >= 0; level--) {
        const int reach = 1 << level;
        UNROLL_FOR(point, radix) if (reach < radix && (point & reach) == 0) {
            const int k = point & (reach - 1);
            const point_t difference = z[point] - z[point + reach];
            z[point] += z[point + reach];
            z[point + reach] = k == 0 ? difference
                : 2 * k == reach ? times_minus_i(difference) : twiddled(difference, root(k, 2 * reach));
        }
    }
    UNROLL_FOR(point, radix) {
        const int reversed = ((point & 1) << 3 | (point & 2) << 1 | (point & 4) >> 1 | point >> 3) * radix / 16;
        if (reversed > point) {
            const point_t other = z[reversed];
            z[reversed] = z[point];
            z[point] = other;
        }
    }
}

// Opposite points have conjugate roots, so their sums meet only cosines, and their differences sines.
INLINE void odd_butterfly(const int radix, point_t *z) {
#pragma OPENCL FP_CONTRACT ON
    const point_t first = z[0];
    point_t sums[4], differences[4];
    UNROLL for (int j = 1; j <= radix / 2; j++) {
        sums[j] = z[j] + z[radix - j];
        differences[j] = times_minus_i(z[j] - z[radix - j]);
        z[0] += sums[j];
    }
    UNROLL for (int k = 1; k <= radix / 2; k++) {
        point_t even = first, odd = 0;
        UNROLL for (int j = 1; j <= radix / 2; j++) {
            const complex_t w = root(j * k % radix, radix);
            even += sums[j] * w.lo;
            odd -= differences[j] * w.hi;
        }
        z[k] = even + odd;
        z[radix - k] = even - odd;
    }
}

INLINE void butterfly(const int radix, point_t *z) {
    if (radix % 2 == 0) even_butterfly(radix, z); else odd_butterfly(radix, z);
}
