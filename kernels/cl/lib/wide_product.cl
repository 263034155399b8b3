// The 64-bit product of two words, on any device.

#ifndef WIDE_PRODUCT
#define WIDE_PRODUCT

typedef struct { uint low, high; } halves_t;

// Written as one product, both halves can come from one instruction.
INLINE halves_t wide_product(uint a, uint b) {
#if defined(__EMBEDDED_PROFILE__) && !defined(cles_khr_int64)
    return (halves_t){a * b, mul_hi(a, b)};
#else
    const ulong product = (ulong)a * b;
    return (halves_t){(uint)product, (uint)(product >> 32)};
#endif
}

#endif
