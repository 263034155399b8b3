// Softmax of each row, or its logarithm, in three passes. A team takes a row.
//
// From the prelude: LOGARITHM, and what lib/row.cl needs.

#include "lib/row.cl"

// Whether the exponentials replace the row in its registers, and so are computed once.
#define KEEPS_WEIGHTS (IN_REGISTERS && !LOGARITHM)

typedef struct { index_t rows, length; team_t team; layout_t input; } args_t;

KERNEL softmax(const args_t args, __global const element_t *restrict input, __global element_t *restrict output) {
    TEAM_MEMORY(value_t, shared);
    row_t row;
    row_vectors_t vectors;
    begin_row(&row, vectors, input, args.input, args.rows, args.length, args.team);
    const value_t largest = fold_row(&row, MAXIMUM, 0, 0, shared);
    if (KEEPS_WEIGHTS) FOR_VECTORS(i, &row) {
        value_t *values = values_of(&row, i);
        FOR_LANES(lane) values[lane] = OF(exp, DTYPE)(values[lane] - largest);
    }
    const value_t total = fold_row(&row, KEEPS_WEIGHTS ? SUM : SUM_OF_EXPONENTIALS, KEEPS_WEIGHTS ? 0 : largest, 0, shared);
    const value_t scale = LOGARITHM ? log(total) : 1 / total;
    FOR_VECTORS(i, &row) {
        const value_t *values = values_of(&row, i);
        element_t results[LANES];
        FOR_LANES(lane) {
            const value_t x = values[lane], weight = KEEPS_WEIGHTS ? x : OF(exp, DTYPE)(x - largest);
            results[lane] = PACK(DTYPE, LOGARITHM ? x - largest - scale : weight * scale);
        }
        store_columns(results, &row, i, output);
    }
}
