// Register tiles and their operands in local memory, for any GPU.
//
// A work-group computes TILE_ROWS by TILE_COLUMNS, and each work-item ITEM_ROWS by ITEM_COLUMNS of
// that, in registers. An item's share is squares of 4 by 4, spread over the tile so that neighbouring
// items read neighbouring local memory. The operands arrive in K tiles of TILE_K.
//
// From the prelude: those sizes; LANES, which is 4; SUM. Before it: `sum_t`.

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

#define ITEMS_DOWN (TILE_ROWS / ITEM_ROWS)
#define ITEMS_ACROSS (TILE_COLUMNS / ITEM_COLUMNS)

// Each 32 work-items cover a patch of 4 by 8, which reads the fewest different vectors.
INLINE int item_down(void) { return ITEM / 32 / (ITEMS_ACROSS / 8) * 4 + ITEM % 32 / 8; }
INLINE int item_across(void) { return ITEM / 32 % (ITEMS_ACROSS / 8) * 8 + ITEM % 8; }

INLINE int row_in_tile(int row) { return (row / 4 * ITEMS_DOWN + item_down()) * 4 + row % 4; }
INLINE int column_in_tile(int column) { return (column / 4 * ITEMS_ACROSS + item_across()) * 4 + column % 4; }

typedef struct { sum_t sums[ITEM_ROWS][ITEM_COLUMNS]; } tile_t;

#define FOR_TILE(row, column) UNROLL_FOR(row, ITEM_ROWS) UNROLL_FOR(column, ITEM_COLUMNS)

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

// For lib/gemm/store_tile.cl, a strip is a row.
#define STRIPS ITEM_ROWS
#define VECTORS_PER_STRIP (ITEM_COLUMNS / 4)

// Fills `sums` with vector `i` of the first strip, and gives its column and row in the group's tile.
INLINE int2 take_vector(const tile_t *tile, int strip, int i, sum_t sums[LANES]) {
    FOR_LANES(lane) sums[lane] = tile->sums[0][i * 4 + lane];
    return (int2)(column_in_tile(i * 4), row_in_tile(strip));
}

INLINE void shift_strips(tile_t *tile) {
    FOR_TILE(row, column) if (row > 0) tile->sums[row - 1][column] = tile->sums[row][column];
}
