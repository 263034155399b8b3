// The operands of register tiles in local memory, where they arrive in K tiles of TILE_K.
//
// From the prelude: that size, and what lib/gemm/sums.cl needs.

#include "lib/gemm/sums.cl"

// What a loader needs to know: a K tile holds values k by k, however memory runs.
typedef sum_t shared_t;
typedef union { VECTOR(SUM) whole; shared_t part[4]; } shared4_t;
#define TO_SHARED UNPACK
#define TRANSPOSES(k_major) (k_major)
// The padding keeps vectors aligned, and spreads a transposing loader's stores over the banks.
#define PITCH(lines) ((lines) + 4)

INLINE int shared_address(int lines, int k_major, int line, int k) { return k * PITCH(lines) + line; }

typedef struct {
    VECTOR(SUM) left[TILE_K * PITCH(TILE_ROWS) / 4], right[TILE_K * PITCH(TILE_COLUMNS) / 4];
} k_tiles_t;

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
