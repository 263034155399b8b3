// Sort keys: unsigned numbers of KEY_BITS bits that are in the order of the elements. The two zeros share a key, and
// every NaN has the largest. They are made from an element's bits, so flushing denormals changes no order.
//
// From the prelude: DTYPE, which has ELEMENT_BITS bits and IS_SIGNED; FRACTION_BITS, or 0 if it is no float; KEY_BITS,
// 32 or 64.

#if KEY_BITS == 64
typedef ulong sort_key;
#else
typedef uint sort_key;
#endif

#if ELEMENT_BITS == 64
typedef ulong bits_t;
#elif ELEMENT_BITS == 32
typedef uint bits_t;
#elif ELEMENT_BITS == 16
typedef ushort bits_t;
#else
typedef uchar bits_t;
#endif

typedef union { STORED(DTYPE) element; bits_t bits; } pun_t;

#define SIGN_BIT ((bits_t)1 << (ELEMENT_BITS - 1))
#define ALL_BITS ((bits_t)~(bits_t)0)
#define INFINITE_BITS ((SIGN_BIT - 1) >> FRACTION_BITS << FRACTION_BITS)

INLINE sort_key key_of(STORED(DTYPE) element) {
    const pun_t pun = {element};
    if (!FRACTION_BITS) return IS_SIGNED ? pun.bits ^ SIGN_BIT : pun.bits;
    if ((pun.bits & (SIGN_BIT - 1)) > INFINITE_BITS) return ALL_BITS;
    return pun.bits > SIGN_BIT ? pun.bits ^ ALL_BITS : pun.bits | SIGN_BIT;
}

// Whether elements of different bits have this key.
INLINE int is_shared(sort_key key) { return FRACTION_BITS && (key == SIGN_BIT || key == ALL_BITS); }

// The element of a key that is not shared.
INLINE STORED(DTYPE) element_of(sort_key key) {
    pun_t pun;
    pun.bits = FRACTION_BITS && key < SIGN_BIT ? key ^ ALL_BITS : IS_SIGNED ? key ^ SIGN_BIT : key;
    return pun.element;
}
