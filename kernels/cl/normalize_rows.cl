// Layer norm or RMS norm of each row. A team takes a row.
//
// From the prelude: CENTRE, whether the mean is taken off; WEIGHT and BIAS, whether there are such;
// and what lib/row.cl needs.

#include "lib/row.cl"

typedef struct {
    index_t rows, length;
    team_t team;
    layout_t input;
#if WEIGHT
    layout_t weight;
#endif
#if BIAS
    layout_t bias;
#endif
    value_t eps;
} args_t;

KERNEL normalize_rows(const args_t args, __global const element_t *restrict input, __global element_t *restrict output
#if WEIGHT
                      , __global const element_t *restrict weight
#endif
#if BIAS
                      , __global const element_t *restrict bias
#endif
) {
    TEAM_MEMORY(value_t, shared);
    row_t row;
    row_vectors_t vectors;
    begin_row(&row, vectors, input, args.input, args.rows, args.length, args.team);
    // The second sum finds what rounding left in the first, which matters if the mean is large.
    const value_t mean = CENTRE ? fold_row(&row, SUM, 0, 0, shared) / args.length : 0;
    const value_t correction = CENTRE ? fold_row(&row, SUM, mean, 0, shared) / args.length : 0;
    const value_t scale = 1 / sqrt(fold_row(&row, SUM_OF_SQUARES, mean, correction, shared) / args.length + args.eps);

    FOR_VECTORS(i, &row) {
        const value_t *values = values_of(&row, i);
        value_t weights[LANES], biases[LANES];
#if WEIGHT
        load_columns(weights, &row, i, weight, args.weight.offset, args.weight.stride[0]);
#endif
#if BIAS
        load_columns(biases, &row, i, bias, args.bias.offset, args.bias.stride[0]);
#endif
        element_t results[LANES];
        FOR_LANES(lane) {
            value_t result = (values[lane] - mean - correction) * scale;
            if (WEIGHT) result *= weights[lane];
            if (BIAS) result += biases[lane];
            results[lane] = PACK(DTYPE, result);
        }
        store_columns(results, &row, i, output);
    }
}
