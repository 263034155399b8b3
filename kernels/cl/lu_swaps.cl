// Makes the rows of a matrix trade places as the `width` steps of a panel asked.
//
// The swaps would each wait for the one before, so they are first composed into moves, which do not. A
// work-item then takes SPAN columns, and `shape` counts the groups. `matrices` begins at the panel's
// first row, and has `columns` beside the `skipped` from column `start` on, whose rows have moved already.
//
// From the prelude: SPAN, and what lib/dense.cl needs.

#include "lib/dense.cl"

typedef struct { shape_t shape; index_t columns, start; int skipped, width; layout_t matrices; } args_t;

KERNEL lu_swaps(const args_t args, __global real_t *matrices, __global const int *swaps) {
    const int width = args.width;
    __local int targets[2 * PANEL], sources[2 * PANEL];
    const coords_t coords = unravel(get_group_id(0), args.shape);
    const matrix_t matrix = column_major_in(matrices, args.matrices, coords.along[1]);
    swaps += (size_t)coords.along[1] * PANEL;

    // A narrow panel repeats its last step's moves, which does no harm.
    FOR_SHARED(step, 0, PANEL) {
        targets[step] = LESSER(step, width - 1);
        targets[PANEL + step] = swaps[LESSER(step, width - 1)];
    }
    SYNC();
    FOR_SHARED(move, 0, 2 * PANEL) {
        int row = targets[move];
        for (int step = width - 1; step >= 0; step--) {
            const int other = targets[PANEL + step];
            row = row == step ? other : row == other ? step : row;
        }
        sources[move] = row;
    }
    SYNC();

    const index_t first = (coords.along[0] * GROUP + ITEM) * SPAN;
    for (index_t taken = first; taken < LESSER(first + SPAN, args.columns); taken++) {
        const index_t column = taken < args.start ? taken : taken + args.skipped;
        real_t values[2 * PANEL];
        UNROLL_FOR(move, 2 * PANEL) values[move] = *at(matrix, sources[move], column);
        UNROLL_FOR(move, 2 * PANEL) *at(matrix, targets[move], column) = values[move];
    }
}
