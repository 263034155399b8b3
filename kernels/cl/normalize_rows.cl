// Layer norm or RMS norm of each row. A team takes a row.
//
// From the prelude: CENTRE, whether the mean is taken off; WEIGHT and BIAS, whether there are such;
// and what lib/row.cl needs.

#include "lib/row.cl"

#if WEIGHT
#define LOAD_WEIGHT value_t scales[LANES]; \
    LOAD_VALUES(scales, weight, weight_layout.offset + column * weight_layout.stride[0], weight_layout.stride[0])
#define WEIGHED(y) (y) * scales[lane]
#else
#define LOAD_WEIGHT
#define WEIGHED(y) (y)
#endif

#if BIAS
#define LOAD_BIAS value_t shifts[LANES]; \
    LOAD_VALUES(shifts, bias, bias_layout.offset + column * bias_layout.stride[0], bias_layout.stride[0])
#define BIASED(y) (y) + shifts[lane]
#else
#define LOAD_BIAS
#define BIASED(y) (y)
#endif

KERNEL normalize_rows(const index_t rows, const index_t length, const team_t team,
                      __global const STORED(DTYPE) *restrict input, const layout_t input_layout,
                      __global STORED(DTYPE) *restrict output,
#if WEIGHT
                      __global const STORED(DTYPE) *restrict weight, const layout_t weight_layout,
#endif
#if BIAS
                      __global const STORED(DTYPE) *restrict bias, const layout_t bias_layout,
#endif
                      const value_t eps) {
    BEGIN_ROW
#if CENTRE
    // The second sum finds what rounding left in the first, which matters if the mean is large.
    FOLD_ROW(total, OF(add, DTYPE), (value_t)0, x[lane])
    const value_t rough_mean = total / length;
    FOLD_ROW(excess, OF(add, DTYPE), (value_t)0, x[lane] - rough_mean)
    const value_t correction = excess / length;
#define CENTRED (x[lane] - rough_mean - correction)
#else
#define CENTRED x[lane]
#endif
    FOLD_ROW(squares, OF(add, DTYPE), (value_t)0, CENTRED * CENTRED)
    const value_t scale = 1 / sqrt(squares / length + eps);
    FOR_RUNS(LOAD_WEIGHT LOAD_BIAS STORE_ROW(BIASED(WEIGHED(CENTRED * scale))))
}
