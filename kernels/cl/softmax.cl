// Softmax of each row, or its logarithm. A team takes a row.
//
// From the prelude: LOGARITHM, and what lib/row.cl needs.

#include "lib/row.cl"

KERNEL softmax(const index_t rows, const index_t length, const team_t team,
               __global const STORED(DTYPE) *restrict input, const layout_t input_layout,
               __global STORED(DTYPE) *restrict output) {
    BEGIN_ROW
    FOLD_ROW(largest, OF(max, DTYPE), OF(lowest, DTYPE), x[lane])
#define WEIGHT OF(exp, DTYPE)(x[lane] - largest)
#if HELD && !LOGARITHM
    FOR_RUNS(FOR_LANES x[lane] = WEIGHT;)
#undef WEIGHT
#define WEIGHT x[lane]
#endif
    FOLD_ROW(total, OF(add, DTYPE), (value_t)0, WEIGHT)
    const value_t scale = LOGARITHM ? log(total) : 1 / total;
    FOR_RUNS(STORE_ROW(LOGARITHM ? x[lane] - largest - scale : WEIGHT * scale))
}
