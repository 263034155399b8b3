// What lib/gemm/tile.cl provides, on the tensor cores of NVIDIA's compute capability 9.0, for sums in f64.
//
// Each warp computes 32 by 32 of the tile. From the prelude: what lib/gemm/k_tiles.cl and lib/nvidia/ptx.cl need.

#include "lib/gemm/k_tiles.cl"
#include "lib/nvidia/ptx.cl"

#define STRIPS 2

INLINE int2 strip_corner(int strip) {
    return (int2)(WARP % (TILE_COLUMNS / 32) * 32, WARP / (TILE_COLUMNS / 32) * 32 + strip * 16);
}

#include "lib/nvidia/accumulators.cl"

// Adds the products of 16 along K. Of each 4, a lane has one.
INLINE void add_mma_products(tile_t *tile, __local const k_tiles_t *k_tiles, int first) {
    __local const double *left = (__local const double *)k_tiles->left, *right = (__local const double *)k_tiles->right;
    UNROLL for (int k = first + WARP_LANE % 4, step = 0; step < 4; step++, k += 4) UNROLL_FOR(strip, STRIPS) UNROLL_FOR(n, 4) {
        const int2 corner = strip_corner(strip) + WARP_ROW;
        __local const double *rows = left + shared_address(TILE_ROWS, true, corner.y, k);
        double *sums = tile->sums + strip * 16 + n * 4;
        asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
            : "d"(rows[0]), "d"(rows[8]), "d"(right[shared_address(TILE_COLUMNS, true, corner.x + n * 8, k)]));
    }
}
