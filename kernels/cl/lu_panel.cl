// The steps `first..last` of the LU factorisation of a panel, in place, with partial pivoting.
//
// A work-group takes one panel, whose columns are dense. It goes by Crout's order: a step finishes one
// column of L and one row of U from those before it, so it reads much and writes little. Rows trade
// places within the panel and in `order`; `swaps` tells lu_swaps.cl to do the same for other columns.
// This serves CPUs, and panels that are too tall for lu_register_panel.cl.
//
// From the prelude: what lib/panel.cl needs.

#include "lib/panel.cl"
#include "lib/team.cl"

// The earlier columns whose loads are in flight together.
#define AHEAD (CPU_SHAPED ? 1 : 8)

// Takes the products with the earlier columns off `values`, which are `rows` of column `step`.
INLINE void eliminate(real_t values[ITEM_ROWS], matrix_t panel, rows_t rows, int step, __local real_t upper[][PANEL]) {
    _Pragma("unroll 1") for (int done = 0; done < step; done += AHEAD) {
        real_t earlier[AHEAD][ITEM_ROWS];
        UNROLL_FOR(k, AHEAD) load_column(earlier[k], panel, rows, LESSER(done + k, step - 1));
        UNROLL_FOR(k, AHEAD) {
            const real_t above = upper[LESSER(done + k, step - 1)][step];
            UNROLL_FOR(i, ITEM_ROWS) {
                const real_t less = less_product(values[i], earlier[k][i], above);
                values[i] = done + k < step ? less : values[i];
            }
        }
    }
}

typedef struct { index_t height; int width, first, last; layout_t panels, order; } args_t;

KERNEL lu_panel(const args_t args, __global real_t *panels, __global int *swaps, __global int *order) {
    __local real_t upper[PANEL][PANEL], pivot_row[PANEL], sizes[GROUP];
    __local int places[GROUP];
    const matrix_t panel = column_major_in(panels, args.panels, get_group_id(0));
    const int width = args.width;
    const team_t everyone = {GROUP, 1};
    order += args.order.offset + (index_t)get_group_id(0) * args.order.stride[1];

    for (int k = 0; k < args.first; k++) FOR_SHARED(column, args.first, width) upper[k][column] = *at(panel, k, column);

    for (int step = args.first; step < args.last; step++) {
        SYNC_ALL();
        real_t largest = -1;
        int place = step;
        FOR_ROWS(rows, step, args.height, ITEM, GROUP) {
            real_t values[ITEM_ROWS];
            load_column(values, panel, rows, step);
            eliminate(values, panel, rows, step, upper);
            UNROLL_FOR(i, ITEM_ROWS) if (is_inside(rows, i)) {
                *at(panel, row_of(rows, i), step) = values[i];
                const real_t size = values[i] == values[i] ? fabs(values[i]) : INFINITY;
                place = size > largest ? row_of(rows, i) : place;
                largest = size > largest ? size : largest;
            }
        }
        sizes[ITEM] = largest;
        places[ITEM] = place;
        FOR_ROUNDS(reach, everyone) {
            SYNC();
            if (ITEM < reach) {
                const int partner = partner_of(everyone, reach);
                const int wins = (sizes[partner] > sizes[ITEM]) |
                                 (sizes[partner] == sizes[ITEM]) & (places[partner] < places[ITEM]);
                places[ITEM] = places[wins ? partner : ITEM];
                sizes[ITEM] = sizes[wins ? partner : ITEM];
            }
        }
        SYNC_ALL();

        const int chosen = places[0];
        FOR_SHARED(column, 0, width) {
            const real_t sinking = *at(panel, step, column), rising = *at(panel, chosen, column);
            *at(panel, chosen, column) = sinking;
            *at(panel, step, column) = pivot_row[column] = rising;
        }
        if (ITEM == GROUP - 1) {
            const int sinking = order[step], rising = order[chosen];
            order[chosen] = sinking;
            order[step] = rising;
            swaps[(size_t)get_group_id(0) * PANEL + step] = chosen;
        }
        SYNC_ALL();

        FOR_SHARED(column, step + 1, width) {
            real_t value = pivot_row[column];
            _Pragma("unroll 4") for (int k = 0; k < step; k++) {
                value = less_product(value, pivot_row[k], upper[k][column]);
            }
            *at(panel, step, column) = upper[step][column] = value;
        }
        if (pivot_row[step] != 0) divide_below(panel, args.height, step, pivot_row[step]);
    }
}
