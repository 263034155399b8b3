// The inner product of a tiled matrix product, for GPUs.
//
// A work-group computes TILE_ROWS by TILE_COLUMNS, and each work-item ITEM_ROWS by ITEM_COLUMNS of
// that, in registers. An item's share is squares of 4 by 4, spread over the tile so that neighbouring
// items read neighbouring local memory. The factors arrive in slabs of DEPTH; while one is multiplied,
// the next is on its way from global memory to a second buffer, so one barrier serves each slab.
//
// From the prelude: those sizes; LANES, which is 4. Before it: SUM, `sum_t` and MULTIPLY_ADD.

typedef sum_t slab_t;
typedef union { VECTOR(SUM) whole; slab_t part[4]; } quad_t;

// What lib/factor.cl needs to know: a slab holds values depth by depth, however memory runs.
#define TO_SLAB UNPACK
#define SLAB_IS_TURNED(along_depth) (along_depth)
#define SLAB_AT(lines, along_depth, line, k) ((k) * PITCH(lines) + (line))
// The padding keeps quads aligned, and spreads a turned slab's stores over the banks.
#define PITCH(lines) ((lines) + 4)
#define ITEMS_DOWN (TILE_ROWS / ITEM_ROWS)
#define ITEMS_ACROSS (TILE_COLUMNS / ITEM_COLUMNS)
// Each 32 work-items cover a patch of 4 by 8, which reads the fewest different quads.
#define ITEM_DOWN (ITEM / 32 / (ITEMS_ACROSS / 8) * 4 + ITEM % 32 / 8)
#define ITEM_ACROSS (ITEM / 32 % (ITEMS_ACROSS / 8) * 8 + ITEM % 8)

#define ROW_IN_TILE(row) (((row) / 4 * ITEMS_DOWN + ITEM_DOWN) * 4 + (row) % 4)
#define COLUMN_IN_TILE(column) (((column) / 4 * ITEMS_ACROSS + ITEM_ACROSS) * 4 + (column) % 4)

#define FOR_ROWS UNROLL for (int row = 0; row < ITEM_ROWS; row++)
#define FOR_COLUMNS UNROLL for (int column = 0; column < ITEM_COLUMNS; column++)

// A work-item's share of one depth of the slabs.
typedef struct { quad_t left[ITEM_ROWS / 4], right[ITEM_COLUMNS / 4]; } fragment_t;

typedef struct {
    VECTOR(SUM) left[DEPTH * PITCH(TILE_ROWS) / 4], right[DEPTH * PITCH(TILE_COLUMNS) / 4];
} slabs_t;

INLINE void read_fragment(fragment_t *fragment, __local const VECTOR(SUM) *left,
                          __local const VECTOR(SUM) *right, int k) {
    UNROLL for (int vec = 0; vec < ITEM_ROWS / 4; vec++) {
        fragment->left[vec].whole = left[k * PITCH(TILE_ROWS) / 4 + vec * ITEMS_DOWN + ITEM_DOWN];
    }
    UNROLL for (int vec = 0; vec < ITEM_COLUMNS / 4; vec++) {
        fragment->right[vec].whole = right[k * PITCH(TILE_COLUMNS) / 4 + vec * ITEMS_ACROSS + ITEM_ACROSS];
    }
}

INLINE void accumulate(sum_t tile[ITEM_ROWS][ITEM_COLUMNS], const fragment_t *fragment) {
    FOR_ROWS FOR_COLUMNS {
        const sum_t left = fragment->left[row / 4].part[row % 4];
        const sum_t right = fragment->right[column / 4].part[column % 4];
        tile[row][column] = MULTIPLY_ADD(left, right, tile[row][column]);
    }
}

#define STASH_SLABS(slabs) { \
    left_stash(&left, (__local sum_t *)(slabs).left); \
    right_stash(&right, (__local sum_t *)(slabs).right); \
    SYNC(); \
}

// Declares `tile`: this work-item's share of the product of `depth` of the loaders `left` and `right`.
// Each fragment is read while the one before it is multiplied, across the barrier too.
#define MULTIPLY_TILE(depth) __local slabs_t buffers[2]; MULTIPLY_SLABS(buffers, depth)
#define MULTIPLY_SLABS(buffers, depth) \
    sum_t tile[ITEM_ROWS][ITEM_COLUMNS]; \
    FOR_ROWS FOR_COLUMNS tile[row][column] = 0; \
    fragment_t fragments[2]; \
    left_fetch(&left); \
    right_fetch(&right); \
    STASH_SLABS(buffers[0]) \
    read_fragment(&fragments[0], buffers[0].left, buffers[0].right, 0); \
    for (int done = 0, buffer = 0; done < (depth); done += DEPTH) { \
        left_fetch(&left); \
        right_fetch(&right); \
        UNROLL for (int k = 1; k < DEPTH; k++) { \
            read_fragment(&fragments[k % 2], buffers[buffer].left, buffers[buffer].right, k); \
            accumulate(tile, &fragments[1 - k % 2]); \
        } \
        buffer ^= 1; \
        STASH_SLABS(buffers[buffer]) \
        read_fragment(&fragments[0], buffers[buffer].left, buffers[buffer].right, 0); \
        accumulate(tile, &fragments[1]); \
    }

// Runs its statements for each run of `tile`, with its values in `sums` and its place in the group's
// tile in `tile_row` and `tile_column`. The rows move up through the first one, because an index that
// varied would put the whole array in memory.
#define FOR_TILE_RUNS(statements) \
    UNROLL_UNLESS_ROLLED for (int finished = 0; finished < ITEM_ROWS; finished++) { \
        const int tile_row = ROW_IN_TILE(finished); \
        UNROLL for (int vec = 0; vec < ITEM_COLUMNS / 4; vec++) { \
            const int tile_column = COLUMN_IN_TILE(vec * 4); \
            const sum_t *sums = &tile[0][vec * 4]; \
            statements \
        } \
        FOR_ROWS FOR_COLUMNS if (row > 0) tile[row - 1][column] = tile[row][column]; \
    }
