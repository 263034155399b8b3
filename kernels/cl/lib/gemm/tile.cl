// Register tiles whose operands pass through local memory.
//
// From the prelude: what the files included need.

#include "lib/gemm/sums.cl"
#include "lib/gemm/k_tiles.cl"

// A work-item's share of one k of the K tiles.
typedef struct { shared4_t left[ITEM_ROWS / 4], right[ITEM_COLUMNS / 4]; } fragment_t;

INLINE void read_fragment(fragment_t *fragment, __local const VECTOR(SUM) *left,
                          __local const VECTOR(SUM) *right, int k) {
    UNROLL_FOR(i, ITEM_ROWS / 4) {
        fragment->left[i].whole = left[k * PITCH(TILE_ROWS) / 4 + i * ITEMS_DOWN + item_down()];
    }
    UNROLL_FOR(i, ITEM_COLUMNS / 4) {
        fragment->right[i].whole = right[k * PITCH(TILE_COLUMNS) / 4 + i * ITEMS_ACROSS + item_across()];
    }
}

INLINE void add_outer_product(tile_t *tile, const fragment_t *fragment) {
    FOR_TILE(row, column) {
        const sum_t left = fragment->left[row / 4].part[row % 4];
        const sum_t right = fragment->right[column / 4].part[column % 4];
        tile->sums[row][column] = OF(multiply_add, SUM)(left, right, tile->sums[row][column]);
    }
}
