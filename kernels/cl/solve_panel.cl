// Forward substitution by one panel of a larger triangle, in place, with look-ahead. For GPUs.
//
// `shape` counts the work-groups that substitute. In each, the first SIDES work-items take a column of `sides` in
// registers: with more, their loads would queue, since neighbours read different lines of memory.
//
// From the prelude: SIDES, and what lib/dense.cl needs. GROUP is 256.

#include "lib/dense.cl"
#include "lib/look_ahead.cl"
#include "lib/substitute.cl"

typedef struct { shape_t shape; index_t groups, columns; int size, unit; index_t is_owed; layout_t triangles, sides; update_t update; } args_t;

KERNEL solve_panel(const args_t args, __global real_t *triangles, __global real_t *sides) {
    __local look_ahead_t memory;
    if (get_group_id(0) >= args.groups) {
        update_tile(args.update, get_group_id(0) - args.groups, triangles, sides, sides, &memory.tiles);
        return;
    }
    const coords_t coords = unravel(get_group_id(0), args.shape);
    const matrix_t triangle = matrix_in(triangles, args.triangles, coords.along[1]);
    const matrix_t side = column_major_in(sides, args.sides, coords.along[1]);
    const matrix_t earlier = {at(triangle, 0, -PANEL * args.is_owed), triangle.down, triangle.across};
    if (args.is_owed) load_earlier(memory.own.earlier, earlier, args.size);
    load_square(memory.own.square, triangle, args.size);

    const index_t column = coords.along[0] * SIDES + ITEM;
    if (ITEM >= SIDES || column >= args.columns) return;
    real_t x[PANEL];
    UNROLL_FOR(row, PANEL) x[row] = *at(side, LESSER(row, args.size - 1), column);
    if (args.is_owed) catch_up(x, at(side, -PANEL, column), 1, memory.own.earlier);
    substitute(x, memory.own.square, args.size, args.unit, side, column);
}
