// An associative way to combine values, and the value that changes nothing.
//
// From the prelude: FOLD, one of the four below; DTYPE, that of the values.

typedef VALUE(DTYPE) value_t;

enum { FOLD_SUM, FOLD_PROD, FOLD_MAX, FOLD_MIN };

INLINE value_t combine(value_t a, value_t b) {
    return FOLD == FOLD_SUM    ? OF(add, DTYPE)(a, b)
           : FOLD == FOLD_PROD ? OF(mul, DTYPE)(a, b)
           : FOLD == FOLD_MAX  ? OF(max, DTYPE)(a, b)
                               : OF(min, DTYPE)(a, b);
}

INLINE value_t identity(void) {
    return FOLD == FOLD_MAX ? OF(lowest, DTYPE) : FOLD == FOLD_MIN ? OF(highest, DTYPE) : FOLD == FOLD_PROD;
}
