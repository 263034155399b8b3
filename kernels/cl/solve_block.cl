// Forward substitution by a lower triangle of at most PANEL lines, in place.
//
// A work-item takes SPAN columns of `sides`, each in registers, and `shape` counts the groups.
//
// From the prelude: SPAN, and what lib/dense.cl needs.

#include "lib/dense.cl"
#include "lib/substitute.cl"

typedef struct { shape_t shape; index_t columns; int size, unit; layout_t triangles, sides; } args_t;

KERNEL solve_block(const args_t args, __global real_t *triangles, __global real_t *sides) {
    __local square_t square;
    const int size = args.size;
    const coords_t coords = unravel(get_group_id(0), args.shape);
    const matrix_t triangle = matrix_in(triangles, args.triangles, coords.along[1]);
    const matrix_t side = matrix_in(sides, args.sides, coords.along[1]);
    load_square(square, triangle, size);

    const index_t first = (coords.along[0] * GROUP + ITEM) * SPAN;
    // Counted from 0, a SPAN of 1 is plainly no loop, so the triangle's loads are not hoisted into registers.
    for (int turn = 0; turn < SPAN && first + turn < args.columns; turn++) {
        const index_t column = first + turn;
        real_t x[PANEL];
        UNROLL_FOR(row, PANEL) x[row] = *at(side, LESSER(row, size - 1), column);
        substitute(x, square, size, args.unit, side, column);
    }
}
