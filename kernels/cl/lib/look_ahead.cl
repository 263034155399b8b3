// Look-ahead: a panel is finished in the launch that takes the panel before it off all that comes later. The first
// work-groups take that one off the new panel for themselves, and the others make the trailing update beside them.
//
// Before it: lib/dense.cl.

#include "lib/trailing_update.cl"

typedef union { k_tiles_t tiles; struct { real_t earlier[PANEL][PANEL]; square_t square; } own; } look_ahead_t;

// Loads `lines` rows of PANEL columns, transposed. A barrier must follow.
INLINE void load_earlier(__local real_t (*earlier)[PANEL], matrix_t block, int lines) {
    UNROLL for (int done = 0; done < PANEL * PANEL; done += GROUP) {
        const int line = (done + ITEM) % PANEL, k = (done + ITEM) / PANEL;
        earlier[k][line] = *at(block, LESSER(line, lines - 1), k);
    }
}

// Takes the product of `earlier` and PANEL `factors`, which are `apart`, off `values`.
INLINE void catch_up(real_t values[PANEL], __global const real_t *factors, index_t apart, __local real_t (*earlier)[PANEL]) {
    _Pragma("unroll 1") for (int first = 0; first < PANEL; first += 8) {
        real_t own[8];
        UNROLL_FOR(k, 8) own[k] = factors[(first + k) * apart];
        UNROLL_FOR(k, 8) UNROLL_FOR(line, PANEL) values[line] = less_product(values[line], earlier[first + k][line], own[k]);
    }
}
