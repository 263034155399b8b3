// The steps `first..last` of the QR factorisation of a panel, in place, by Householder's reflections. For CPUs,
// and GPUs whose work-groups are too small for the other kernels.
//
// A work-group takes one panel, whose columns are dense. All of it finds a column's reflection, and
// then each work-item applies that to a later column.
//
// From the prelude: what the files included need.

#include "lib/panel.cl"
#include "lib/team_max_and_sum.cl"

// This member's share of the dot product of two columns, below row `step`.
INLINE real_t dot_below(matrix_t panel, index_t height, int step, int a, int b, int member, int members) {
    real_t sums[ITEM_ROWS], total = 0;
    UNROLL_FOR(i, ITEM_ROWS) sums[i] = 0;
    FOR_ROWS(rows, step + 1, height, member, members) {
        real_t left[ITEM_ROWS], right[ITEM_ROWS];
        load_column(left, panel, rows, a);
        load_column(right, panel, rows, b);
        UNROLL_FOR(i, ITEM_ROWS) sums[i] += is_inside(rows, i) ? left[i] * right[i] : 0;
    }
    UNROLL_FOR(i, ITEM_ROWS) total += sums[i];
    return total;
}

INLINE real_t largest_below(matrix_t panel, index_t height, int step, real_t largest) {
    FOR_ROWS(rows, step + 1, height, ITEM, GROUP) {
        real_t values[ITEM_ROWS];
        load_column(values, panel, rows, step);
        UNROLL_FOR(i, ITEM_ROWS) largest = OF(max, DTYPE)(largest, fabs(values[i]));
    }
    return largest;
}

// Turns column `step` into its reflector, and gives that one's scale (LAPACK's tau).
INLINE real_t find_reflector(matrix_t panel, index_t height, int step, __local real_t shared[GROUP]) {
    const team_t everyone = {GROUP, 1};
    // In units of the largest element, no square overflows, and none that matters underflows.
    const real_t old = *at(panel, step, step);
    const real_t largest = team_max(largest_below(panel, height, step, fabs(old)), everyone, shared);
    const real_t unit = largest < OF(smallest_normal, DTYPE) ? 1 : largest;
    // Everyone has read the diagonal before it is overwritten.
    SYNC_ALL();
    divide_below(panel, height, step, unit);
    const real_t squares = team_sum(dot_below(panel, height, step, step, step, ITEM, GROUP), everyone, shared);

    const real_t head = old / unit, length = sqrt(head * head + squares);
    const real_t image = head < 0 ? length : -length;
    divide_below(panel, height, step, squares == 0 ? 1 : head - image);
    if (ITEM == 0) *at(panel, step, step) = squares == 0 ? old : image * unit;
    return squares == 0 ? 0 : (image - head) / image;
}

// Applies the reflector of column `step` to a later `column`.
INLINE void reflect(matrix_t panel, index_t height, int step, int column, real_t scale) {
    const real_t top = *at(panel, step, column), weight = (top + dot_below(panel, height, step, step, column, 0, 1)) * scale;
    *at(panel, step, column) = top - weight;
    FOR_ROWS(rows, step + 1, height, 0, 1) {
        real_t values[ITEM_ROWS], reflector[ITEM_ROWS];
        load_column(values, panel, rows, column);
        load_column(reflector, panel, rows, step);
        UNROLL_FOR(i, ITEM_ROWS) if (is_inside(rows, i)) {
            *at(panel, row_of(rows, i), column) = less_product(values[i], reflector[i], weight);
        }
    }
}

typedef struct { index_t height; int width, first, last; layout_t panels; } args_t;

KERNEL householder_panel(const args_t args, __global real_t *panels, __global real_t *scales) {
    __local real_t shared[GROUP];
    const matrix_t panel = column_major_in(panels, args.panels, get_group_id(0));
    for (int step = args.first; step < args.last; step++) {
        const real_t scale = find_reflector(panel, args.height, step, shared);
        if (ITEM == 0) scales[(size_t)get_group_id(0) * args.width + step] = scale;
        SYNC_ALL();
        FOR_SHARED(column, step + 1, args.width) reflect(panel, args.height, step, column, scale);
        SYNC_ALL();
    }
}
