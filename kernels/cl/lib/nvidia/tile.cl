// What lib/gemm/tile.cl provides, on NVIDIA's tensor cores, for f16 and bf16 operands of one dtype.
//
// Each warp computes 64 by 32 of the tile. K tiles keep their 16 bits and lie the way that memory does,
// since `ldmatrix` can transpose. From the prelude: what lib/gemm/tile.cl and lib/nvidia/ptx.cl need, and
// LHS_K_MAJOR and RHS_K_MAJOR.

#include "lib/nvidia/ptx.cl"

typedef ushort shared_t;
typedef union { ushort4 whole; shared_t part[4]; } shared4_t;
#define TO_SHARED(d, stored) (stored)
#define TRANSPOSES(k_major) 0
// With 16 bytes of padding, the eight rows of a block meet in no bank.
#define PITCH(lines, k_major) (((k_major) ? TILE_K : (lines)) + 8)
#define K_TILE_SIZE(lines, k_major) (((k_major) ? (lines) : TILE_K) * PITCH(lines, k_major))

INLINE int shared_address(int lines, int k_major, int line, int k) {
    return k_major ? line * PITCH(lines, 1) + k : k * PITCH(lines, 0) + line;
}

typedef struct __attribute__((aligned(16))) {
    shared_t left[K_TILE_SIZE(TILE_ROWS, LHS_K_MAJOR)], right[K_TILE_SIZE(TILE_COLUMNS, RHS_K_MAJOR)];
} k_tiles_t;

#define STRIPS 4

INLINE int2 strip_corner(int strip) {
    return (int2)(WARP % (TILE_COLUMNS / 32) * 32, WARP / (TILE_COLUMNS / 32) * 64 + strip * 16);
}

#include "lib/nvidia/accumulators.cl"

// Adds the products of 16 along K.
INLINE void add_mma_products(tile_t *tile, __local const k_tiles_t *k_tiles, int k) {
    uint left[4], right[2][4];
    UNROLL_FOR(pair, 2) {
        const int address = shared_address(TILE_COLUMNS, RHS_K_MAJOR, strip_corner(0).x + pair * 16, k);
        load_fragments(right[pair], k_tiles->right + address, PITCH(TILE_COLUMNS, RHS_K_MAJOR), RHS_K_MAJOR, 0);
    }
    UNROLL_FOR(strip, STRIPS) {
        const int address = shared_address(TILE_ROWS, LHS_K_MAJOR, strip_corner(strip).y, k);
        load_fragments(left, k_tiles->left + address, PITCH(TILE_ROWS, LHS_K_MAJOR), LHS_K_MAJOR, 1);
        UNROLL_FOR(n, 4) mma(tile->sums + strip * 16 + n * 4, left, right[n / 2] + n % 2 * 2);
    }
}
