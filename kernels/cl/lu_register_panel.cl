// The LU factorisation of a panel that a work-group can hold in registers, a strip of columns at a time.
// For GPUs, where each step of lu_panel.cl waits for global memory several times.
//
// A work-item holds ITEM_ROWS rows of STRIP columns. Rows stay where they are, and only their `places`
// trade; lu_swaps.cl moves them afterwards, in this panel too. A strip first catches up with the steps
// before it, and then takes its own. At each step, the pivot's row is broadcast through local memory.
//
// From the prelude: ITEM_ROWS, STRIP, and what lib/dense.cl needs. There are at most ITEM_ROWS * GROUP rows.

#include "lib/dense.cl"

typedef struct { real_t values[ITEM_ROWS][STRIP]; int places[ITEM_ROWS]; } strip_t;

INLINE int own_row(int i) { return i * GROUP + ITEM; }

// Copies the row at place `step` into `pivot_row`, and its first `count` elements into the panel from
// column `first` on: they are part of U. What registers hold of that row no longer matters.
INLINE void broadcast_pivot_row(real_t pivot_row[STRIP], const strip_t *strip, matrix_t panel, int step, int first,
                                int count, __local real_t rows[2][STRIP], __local int sources[2]) {
    __local real_t *shared = rows[step & 1];
    UNROLL_FOR(i, ITEM_ROWS) if (strip->places[i] == step) {
        UNROLL_FOR(column, STRIP) shared[column] = strip->values[i][column];
        sources[step & 1] = own_row(i);
    }
    SYNC_ALL();
    UNROLL_FOR(column, STRIP) pivot_row[column] = shared[column];
    FOR_SHARED(column, 0, count) *at(panel, sources[step & 1], first + column) = shared[column];
}

// Divides the strip's first column by `pivot`. One correction makes a product with the reciprocal as good
// as a division, which takes far longer. That needs a pivot that is neither huge nor tiny.
INLINE void find_multipliers(real_t multipliers[ITEM_ROWS], const strip_t *strip, real_t pivot) {
    const real_t reciprocal = 1 / pivot;
    if (FAST_FMA && fabs(pivot) > 0x1p-64f && fabs(pivot) < 0x1p64f) {
        UNROLL_FOR(i, ITEM_ROWS) {
            const real_t guess = strip->values[i][0] * reciprocal;
            multipliers[i] = fma(fma(-guess, pivot, strip->values[i][0]), reciprocal, guess);
        }
    } else {
        UNROLL_FOR(i, ITEM_ROWS) multipliers[i] = strip->values[i][0] / pivot;
    }
}

typedef struct { real_t size; int place; } candidate_t;

INLINE candidate_t better(const candidate_t a, const real_t size, const int place) {
    const int wins = (size > a.size) | (size == a.size) & (place < a.place);
    const candidate_t best = {wins ? size : a.size, wins ? place : a.place};
    return best;
}

// The place of the best candidate in the work-group. Eight are merged at a time, to spare barriers.
INLINE int group_argmax(candidate_t best, __local real_t *sizes, __local int *places) {
    UNROLL for (int count = GROUP; count > 1; count = (count + 7) / 8) {
        const int fan = LESSER(count, 8), left = count / fan;
        if (ITEM < count) {
            sizes[ITEM] = best.size;
            places[ITEM] = best.place;
        }
        SYNC();
        if (ITEM < left) {
            UNROLL for (int i = 1; i < fan; i++) best = better(best, sizes[ITEM + i * left], places[ITEM + i * left]);
        }
    }
    if (ITEM == 0) places[0] = best.place;
    SYNC();
    return places[0];
}

typedef struct { index_t height; int width; layout_t panels, order; } args_t;

KERNEL lu_register_panel(const args_t args, __global real_t *panels, __global int *swaps, __global int *order) {
    __local real_t pivot_rows[2][STRIP], candidate_sizes[GROUP];
    __local int sources[2], candidate_places[GROUP];
    const matrix_t panel = column_major_in(panels, args.panels, get_group_id(0));
    const index_t last_row = args.height - 1;
    strip_t strip;
    UNROLL_FOR(i, ITEM_ROWS) strip.places[i] = own_row(i) < args.height ? own_row(i) : -1;

    for (int first = 0; first < args.width; first += STRIP) {
        const int end = LESSER(first + STRIP, args.width);
        real_t pivot_row[STRIP], multipliers[ITEM_ROWS];
        UNROLL_FOR(column, STRIP) UNROLL_FOR(i, ITEM_ROWS) {
            strip.values[i][column] = *at(panel, LESSER(own_row(i), last_row), LESSER(first + column, args.width - 1));
        }

        _Pragma("unroll 1") for (int step = 0; step < first; step++) {
            UNROLL_FOR(i, ITEM_ROWS) multipliers[i] = *at(panel, LESSER(own_row(i), last_row), step);
            broadcast_pivot_row(pivot_row, &strip, panel, step, first, end - first, pivot_rows, sources);
            UNROLL_FOR(i, ITEM_ROWS) UNROLL_FOR(column, STRIP) {
                strip.values[i][column] = less_product(strip.values[i][column], multipliers[i], pivot_row[column]);
            }
        }

        // The columns move up through the first one, because an index that varied would put the strip in memory.
        _Pragma("unroll 1") for (int step = first; step < end; step++) {
            candidate_t best = {-1, step};
            UNROLL_FOR(i, ITEM_ROWS) {
                const real_t value = strip.values[i][0], size = value == value ? fabs(value) : INFINITY;
                best = better(best, strip.places[i] < step ? -2 : size, strip.places[i]);
            }
            const int chosen = group_argmax(best, candidate_sizes, candidate_places);
            if (ITEM == 0) swaps[(size_t)get_group_id(0) * PANEL + step] = chosen;
            UNROLL_FOR(i, ITEM_ROWS) {
                const int place = strip.places[i];
                strip.places[i] = place == chosen ? step : place == step ? chosen : place;
            }
            broadcast_pivot_row(pivot_row, &strip, panel, step, step, end - step, pivot_rows, sources);

            find_multipliers(multipliers, &strip, pivot_row[0] == 0 ? 1 : pivot_row[0]);
            UNROLL_FOR(i, ITEM_ROWS) {
                if (strip.places[i] > step) *at(panel, own_row(i), step) = multipliers[i];
                UNROLL for (int column = 1; column < STRIP; column++) {
                    strip.values[i][column - 1] = less_product(strip.values[i][column], multipliers[i], pivot_row[column]);
                }
            }
        }
        SYNC_ALL();
    }

    order += args.order.offset + (index_t)get_group_id(0) * args.order.stride[1];
    int origins[ITEM_ROWS];
    UNROLL_FOR(i, ITEM_ROWS) origins[i] = order[LESSER(own_row(i), last_row)];
    SYNC_ALL();
    UNROLL_FOR(i, ITEM_ROWS) if (own_row(i) < args.height && strip.places[i] != own_row(i)) order[strip.places[i]] = origins[i];
}
