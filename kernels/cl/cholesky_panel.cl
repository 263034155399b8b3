// The Cholesky factor of a panel of at most PANEL columns, whose diagonal starts at its first row. For GPUs.
//
// A work-item holds a row in registers. The first PANEL of each work-group factor the square at the top, and the
// others take rows from below it, so `shape` counts the groups. The steps are those of a right-looking LDL^T, which
// needs one barrier for each. Rows below the square are finished in place. The square goes to `corners`, which
// must lie elsewhere if a panel has several groups, since they all read it.
//
// From the prelude: LOOKS_AHEAD, for a matrix of several panels, and what lib/dense.cl needs. GROUP is 256 then, and
// otherwise PANEL.

#include "lib/dense.cl"
#if LOOKS_AHEAD
#include "lib/look_ahead.cl"
#endif

typedef struct {
    shape_t shape; index_t groups, height; int width, is_owed; layout_t panels, corners;
#if LOOKS_AHEAD
    update_t update;
#endif
} args_t;

KERNEL cholesky_panel(const args_t args, __global real_t *panels, __global real_t *corners) {
    __local real_t columns[2][PANEL];
#if LOOKS_AHEAD
    __local look_ahead_t memory;
    if (get_group_id(0) >= args.groups) {
        update_tile(args.update, get_group_id(0) - args.groups, panels, panels, panels, &memory.tiles);
        return;
    }
#endif
    const coords_t coords = unravel(get_group_id(0), args.shape);
    const matrix_t panel = column_major_in(panels, args.panels, coords.along[1]);
    const matrix_t corner = column_major_in(corners, args.corners, coords.along[1]);
    const int in_square = ITEM < PANEL;
    const index_t row = in_square ? ITEM : coords.along[0] * (GROUP - PANEL) + ITEM;
    const int stores = (row < args.height) & (!in_square | (coords.along[0] == 0));
    __global real_t *const found = in_square ? at(corner, row, 0) : at(panel, row, 0);
    const index_t across = in_square ? corner.across : panel.across;

    real_t values[PANEL];
    UNROLL_FOR(column, PANEL) values[column] = row < args.height ? *at(panel, row, LESSER(column, args.width - 1)) : 0;
#if LOOKS_AHEAD
    const matrix_t earlier = {at(panel, 0, -PANEL * args.is_owed), panel.down, panel.across};
    if (args.is_owed) load_earlier(memory.own.earlier, earlier, args.width);
    SYNC();
    if (args.is_owed && row < args.height) catch_up(values, at(earlier, row, 0), earlier.across, memory.own.earlier);
#endif

    // The columns move up through the first one, because an index that varied would put the row in memory.
    _Pragma("unroll 1") for (int step = 0; step < args.width; step++) {
        __local real_t *const shared = columns[step & 1];
        if (in_square) shared[(ITEM - step) & (PANEL - 1)] = values[0];
        SYNC();
        const real_t value = values[0], pivot = shared[0], share = value / pivot, root = sqrt(pivot);
        UNROLL for (int column = 1; column < PANEL; column++) values[column - 1] = less_product(values[column], share, shared[column]);
        if (stores) found[step * across] = row > step ? value / root : row == step ? root : 0;
    }
}
