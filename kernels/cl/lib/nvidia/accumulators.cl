// A work-item's sums as the tensor cores lay them out, for lib/gemm/store_tile.cl.
//
// Before it: lib/nvidia/ptx.cl; STRIPS, the blocks of 16 by 32 that a warp has; and `strip_corner`, which
// gives the column and the row of such a block in the group's tile.

typedef struct { float sums[16 * STRIPS]; } tile_t;

#define VECTORS_PER_STRIP 4

// Fills `sums` with vector `i` of the first strip, and gives its column and row in the group's tile.
// Neighbouring lanes trade pairs to make vectors of four.
INLINE int2 take_vector(const tile_t *tile, int strip, int i, float sums[4]) {
    const float *near = tile->sums + i / 2 * 8 + i % 2 * 2, *far = near + 4;
    const int odd = WARP_LANE % 2;
    UNROLL_FOR(j, 2) {
        const float own_near = near[j], own_far = far[j], traded = shuffle_xor(odd ? own_near : own_far, 1);
        sums[j] = odd ? traded : own_near;
        sums[2 + j] = odd ? own_far : traded;
    }
    const int2 corner = strip_corner(strip);
    return (int2)(corner.x + i / 2 * 16 + odd * 8 + WARP_COLUMN / 4 * 4, corner.y + i % 2 * 8 + WARP_ROW);
}

INLINE void shift_strips(tile_t *tile) {
    UNROLL_FOR(i, 16 * (STRIPS - 1)) tile->sums[i] = tile->sums[i + 16];
}
