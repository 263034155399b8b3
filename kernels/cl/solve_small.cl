// Forward substitution by lower triangles of at most SIZE lines. A work-item takes one right-hand side, and reads
// its triangle for itself, so a work-group serves many matrices. `shape` counts the work-items.
//
// From the prelude: SIZE, and what lib/dense.cl needs.

#include "lib/dense.cl"

typedef struct { shape_t shape; index_t count; int size, unit; layout_t triangles, sides, results; } args_t;

KERNEL solve_small(const args_t args, __global real_t *triangles, __global real_t *sides, __global real_t *results) {
    if (get_global_id(0) >= args.count) return;
    const coords_t coords = unravel(get_global_id(0), args.shape);
    const index_t number = coords.along[1], column = coords.along[0];
    const matrix_t triangle = matrix_in(triangles, args.triangles, number), side = matrix_in(sides, args.sides, number);
    const matrix_t result = column_major_in(results, args.results, number);

    real_t x[SIZE];
    UNROLL_FOR(row, SIZE) x[row] = *at(side, LESSER(row, args.size - 1), column);
    UNROLL_FOR(row, SIZE) if (row < args.size) {
        UNROLL_FOR(step, SIZE) if (step < row) x[row] = less_product(x[row], *at(triangle, row, step), x[step]);
        if (!args.unit) x[row] /= *at(triangle, row, row);
    }
    UNROLL_FOR(row, SIZE) if (row < args.size) *at(result, row, column) = x[row];
}
