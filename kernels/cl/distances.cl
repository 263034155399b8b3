// Sums the magnitudes of the differences of each pair of rows, or their squares. It is tiled as a matrix product is.
//
// A work-group of SIDE × SIDE takes TILE rows of each operand, and passes them through local memory, DEPTH columns at a
// time. A work-item keeps EACH × EACH sums in registers. From the prelude: DTYPE; EACH, 4 or 8; SQUARED.

typedef VALUE(DTYPE) value_t;

#define SIDE 16
#define TILE (SIDE * EACH)
#define DEPTH 8

// Layouts are `[batch, rows, k]`, and `tiles` is `[batch, those of a, those of b]`.
typedef struct { shape_t tiles; index_t m, n, k; layout_t a, b; } args_t;

// Transposed. The four spare elements keep a row aligned, and spread a column over the banks.
typedef struct { value_t at[DEPTH][TILE + 4]; } __attribute__((aligned(16))) slab_t;

// A work-item's rows come in fours, which it reads with one instruction.
INLINE int own_row(int place, int i) { return i / 4 * 4 * SIDE + place * 4 + i % 4; }

#define LOADS (TILE * DEPTH / GROUP)

// The work-item's share of the slab whose first element is at `corner`. Columns from `k` on read as 0, and rows from
// `rows` on repeat the last.
INLINE void load_slab(value_t *share, __global const value_t *memory, layout_t layout, coords_t corner, index_t rows, index_t k) {
    UNROLL_FOR(i, LOADS) {
        coords_t coords = corner;
        coords.along[0] += ITEM % DEPTH;
        coords.along[1] = LESSER(corner.along[1] + (i * GROUP + ITEM) / DEPTH, rows - 1);
        share[i] = coords.along[0] < k ? memory[address_of(coords, layout)] : 0;
    }
}

INLINE void store_slab(const value_t *share, __local slab_t *slab) {
    UNROLL_FOR(i, LOADS) slab->at[ITEM % DEPTH][(i * GROUP + ITEM) / DEPTH] = share[i];
}

KERNEL distances(const args_t args, __global const value_t *restrict a, __global const value_t *restrict b,
                 __global value_t *restrict output) {
    __local slab_t a_slab, b_slab;
    const coords_t tile = unravel(get_group_id(0), args.tiles);
    coords_t a_corner = {{0, tile.along[1] * TILE, tile.along[2]}}, b_corner = {{0, tile.along[0] * TILE, tile.along[2]}};
    const int down = ITEM / SIDE, across = ITEM % SIDE;

    value_t sums[EACH][EACH], a_share[LOADS], b_share[LOADS];
    UNROLL_FOR(i, EACH) UNROLL_FOR(j, EACH) sums[i][j] = 0;
    load_slab(a_share, a, args.a, a_corner, args.m, args.k);
    load_slab(b_share, b, args.b, b_corner, args.n, args.k);
    do {
        SYNC();
        store_slab(a_share, &a_slab);
        store_slab(b_share, &b_slab);
        SYNC();
        // The next slabs arrive while these are used.
        b_corner.along[0] = a_corner.along[0] += DEPTH;
        load_slab(a_share, a, args.a, a_corner, args.m, args.k);
        load_slab(b_share, b, args.b, b_corner, args.n, args.k);
#pragma unroll 2
        for (int column = 0; column < DEPTH; column++) {
            value_t from_b[EACH];
            UNROLL_FOR(j, EACH) from_b[j] = b_slab.at[column][own_row(across, j)];
            UNROLL_FOR(i, EACH) UNROLL_FOR(j, EACH) {
                const value_t difference = a_slab.at[column][own_row(down, i)] - from_b[j];
                sums[i][j] = SQUARED ? OF(multiply_add, DTYPE)(difference, difference, sums[i][j]) : sums[i][j] + fabs(difference);
            }
        }
    } while (a_corner.along[0] < args.k);

    UNROLL_FOR(i, EACH) UNROLL_FOR(j, EACH) {
        const index_t row = a_corner.along[1] + own_row(down, i), column = b_corner.along[1] + own_row(across, j);
        if (row < args.m && column < args.n) output[(tile.along[2] * args.m + row) * args.n + column] = sums[i][j];
    }
}
