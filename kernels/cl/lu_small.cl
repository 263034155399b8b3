// The LU factorisation of matrices of at most SIZE rows and columns. A work-item holds a whole one in registers.
//
// From the prelude: SIZE, and what lib/dense.cl needs.

#include "lib/dense.cl"

typedef struct { index_t count; int rows, columns; layout_t inputs, results; } args_t;

KERNEL lu_small(const args_t args, __global real_t *inputs, __global real_t *results, __global int *orders) {
    const index_t number = get_global_id(0);
    if (number >= args.count) return;
    const matrix_t input = matrix_in(inputs, args.inputs, number), result = column_major_in(results, args.results, number);
    real_t values[SIZE][SIZE];
    int order[SIZE];
    UNROLL_FOR(row, SIZE) {
        order[row] = row;
        UNROLL_FOR(column, SIZE) values[row][column] = *at(input, LESSER(row, args.rows - 1), LESSER(column, args.columns - 1));
    }

    UNROLL_FOR(step, SIZE - 1) if (step < args.columns) {
        real_t largest = -1;
        int chosen = step;
        UNROLL_FOR(row, SIZE) if (row >= step) {
            const real_t value = values[row][step], size = value == value ? fabs(value) : INFINITY;
            const int wins = (row < args.rows) & (size > largest);
            largest = wins ? size : largest;
            chosen = wins ? row : chosen;
        }
        // Every row is offered the trade, because an index that varied would put the matrix in memory.
        UNROLL_FOR(row, SIZE) if (row > step) {
            const int trades = row == chosen, upper = order[step], lower = order[row];
            order[step] = trades ? lower : upper;
            order[row] = trades ? upper : lower;
            UNROLL_FOR(column, SIZE) {
                const real_t above = values[step][column], below = values[row][column];
                values[step][column] = trades ? below : above;
                values[row][column] = trades ? above : below;
            }
        }
        UNROLL_FOR(row, SIZE) if (row > step) {
            values[row][step] /= values[step][step] == 0 ? 1 : values[step][step];
            UNROLL_FOR(column, SIZE) if (column > step) {
                values[row][column] = less_product(values[row][column], values[row][step], values[step][column]);
            }
        }
    }

    UNROLL_FOR(row, SIZE) if (row < args.rows) {
        orders[number * args.rows + row] = order[row];
        UNROLL_FOR(column, SIZE) if (column < args.columns) *at(result, row, column) = values[row][column];
    }
}
