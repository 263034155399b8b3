// The trailing update of a factorisation: takes `left · right`, with a K of at most PANEL, off matrices with
// dense columns, in place. For GPUs.
//
// A work-group of 256 takes a tile of 64 by 64, and `shape` counts the tiles. So short a product is
// bound by memory: both operands fit in local memory at once, and every load is issued before the one
// barrier. The right operand is given transposed. If `lower` is set, tiles above the diagonal are left out.
//
// Before it: lib/dense.cl.

#define TILE 64

typedef JOIN(STORED(DTYPE), 4) real4_t;
typedef union { real4_t whole; real_t part[4]; } fragment_t;

// A work-item's lines are 16 apart, so that neighbours touch neighbouring memory. In local memory they are
// one vector, and the padding spreads each k over the banks.
typedef real4_t k_tile_t[PANEL][TILE / 4 + 1];

// Loads `[lines, length]` in the order of its memory. Past the length stand zeros.
INLINE void load_k_tile(__local real4_t (*k_tile)[TILE / 4 + 1], matrix_t operand, index_t first, index_t lines, int length) {
    const int k_major = abs(operand.across) < abs(operand.down);
    UNROLL for (int done = 0; done < TILE * PANEL; done += GROUP) {
        const int piece = done + ITEM;
        const int line = k_major ? piece / PANEL : piece % TILE, k = k_major ? piece % PANEL : piece / TILE;
        const real_t value = *at(operand, LESSER(first + line, lines - 1), LESSER(k, length - 1));
        ((__local real_t *)k_tile[k])[line % 16 * 4 + line / 16] = k < length ? value : 0;
    }
}

typedef struct { shape_t shape; index_t rows, columns; int k, lower; layout_t lefts, rights, targets; } update_t;
typedef struct { k_tile_t left, right; } k_tiles_t;

// Updates the tile of this `number`.
INLINE void update_tile(const update_t args, position_t number, __global real_t *lefts, __global real_t *rights,
                        __global real_t *targets, __local k_tiles_t *tiles) {
    const coords_t coords = unravel(number, args.shape);
    if (args.lower && coords.along[0] < coords.along[1]) return;
    const matrix_t target = column_major_in(targets, args.targets, coords.along[2]);
    const int down = ITEM % 16, across = ITEM / 16;
    const index_t row = coords.along[0] * TILE + down, column = coords.along[1] * TILE + across;

    real_t values[4][4];
    UNROLL_FOR(j, 4) UNROLL_FOR(i, 4) {
        values[j][i] = *at(target, LESSER(row + 16 * i, args.rows - 1), LESSER(column + 16 * j, args.columns - 1));
    }
    load_k_tile(tiles->left, matrix_in(lefts, args.lefts, coords.along[2]), coords.along[0] * TILE, args.rows, args.k);
    load_k_tile(tiles->right, matrix_in(rights, args.rights, coords.along[2]), coords.along[1] * TILE, args.columns, args.k);
    SYNC_ALL();

    _Pragma("unroll 8") for (int k = 0; k < PANEL; k++) {
        const fragment_t a = {tiles->left[k][down]}, b = {tiles->right[k][across]};
        UNROLL_FOR(j, 4) UNROLL_FOR(i, 4) values[j][i] = less_product(values[j][i], a.part[i], b.part[j]);
    }
    UNROLL_FOR(j, 4) UNROLL_FOR(i, 4) if ((row + 16 * i < args.rows) & (column + 16 * j < args.columns)) {
        *at(target, row + 16 * i, column + 16 * j) = values[j][i];
    }
}
