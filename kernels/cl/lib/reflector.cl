// Householder's reflection `I - scale v v^T`, which takes a column to a multiple of its first element, the head.
//
// Before it: lib/dense.cl.

#define widest_exponent_f32 126
#define widest_exponent_f64 1022

// The power of two that takes a column's `largest` element near 1. Then no square overflows, and none that
// matters underflows. A column of subnormal numbers counts as clear: rounding leaves such columns in a matrix of low
// rank without end, and their reflections would only add up errors.
INLINE real_t normalizer(real_t largest) {
    const int widest = OF(widest_exponent, DTYPE), exponent = ilogb(largest);
    return ldexp((real_t)1, exponent < -widest ? 0 : -LESSER(exponent, widest));
}

// `v` is 1 and then the normalized tail times `stretch`. The head becomes `image`.
typedef struct { real_t scale, stretch, image; } reflector_t;

// From the head, and the sum of the `squares` of the tail times `factor`.
INLINE reflector_t reflector_of(real_t head, real_t squares, real_t factor) {
    const real_t top = head * factor, length = sqrt(top * top + squares), image = top < 0 ? length : -length;
    const int is_clear = squares == 0;
    const reflector_t reflector = {
        is_clear ? 0 : (image - top) / image, is_clear ? 0 : 1 / (top - image), is_clear ? head : image / factor};
    return reflector;
}
