// Register tiles: a work-group computes TILE_ROWS by TILE_COLUMNS, and each work-item ITEM_ROWS by ITEM_COLUMNS of
// that. An item's share is squares of 4 by 4, spread over the tile so that neighbouring items read neighbouring memory.
//
// From the prelude: those sizes; ABREAST, how many neighbouring items have the same rows; LANES, which is 4; SUM.
// Before it: `sum_t`.

#define ITEMS_DOWN (TILE_ROWS / ITEM_ROWS)
#define ITEMS_ACROSS (TILE_COLUMNS / ITEM_COLUMNS)

// Each 32 work-items cover a patch that is ABREAST wide.
INLINE int item_down(void) {
    return LEADING_ITEM / 32 / (ITEMS_ACROSS / ABREAST) * (32 / ABREAST) + LEADING_ITEM % 32 / ABREAST;
}

INLINE int item_across(void) { return ITEM / 32 % (ITEMS_ACROSS / ABREAST) * ABREAST + ITEM % ABREAST; }

// How far a line of an item's share is from its first, if so many `items` stand across such lines.
INLINE int spread(int line, int items) { return line / 4 * items * 4 + line % 4; }

INLINE int row_in_tile(int row) { return item_down() * 4 + spread(row, ITEMS_DOWN); }
INLINE int column_in_tile(int column) { return item_across() * 4 + spread(column, ITEMS_ACROSS); }

typedef struct { sum_t sums[ITEM_ROWS][ITEM_COLUMNS]; } tile_t;

#define FOR_TILE(row, column) UNROLL_FOR(row, ITEM_ROWS) UNROLL_FOR(column, ITEM_COLUMNS)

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
