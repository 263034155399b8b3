// A work-item's sums as the tensor cores lay them out, for lib/gemm/store_tile.cl.
//
// Before it: lib/nvidia/ptx.cl; STRIPS, the blocks of 16 by 32 that a warp has; and `strip_corner`, which
// gives the column and the row of such a block in the group's tile.

typedef struct { sum_t sums[16 * STRIPS]; } tile_t;

#define VECTORS_PER_STRIP 4

// The `value` of the neighbouring lane.
INLINE sum_t trade(sum_t value) {
#if TENSOR_CORES == 64
    return as_double((float2)(shuffle_xor(as_float2(value).x, 1), shuffle_xor(as_float2(value).y, 1)));
#else
    return shuffle_xor(value, 1);
#endif
}

// Fills `sums` with vector `i` of the first strip, and gives its column and row in the group's tile.
// Neighbouring lanes trade pairs to make vectors of four.
INLINE int2 take_vector(const tile_t *tile, int strip, int i, sum_t sums[4]) {
    const sum_t *near = tile->sums + i / 2 * 8 + i % 2 * 2, *far = near + 4;
    const int odd = WARP_LANE % 2;
    UNROLL_FOR(j, 2) {
        const sum_t own_near = near[j], own_far = far[j], traded = trade(odd ? own_near : own_far);
        sums[j] = odd ? traded : own_near;
        sums[2 + j] = odd ? own_far : traded;
    }
    const int2 corner = strip_corner(strip);
    return (int2)(corner.x + i / 2 * 16 + odd * 8 + WARP_COLUMN / 4 * 4, corner.y + i % 2 * 8 + WARP_ROW);
}

INLINE void shift_strips(tile_t *tile) {
    UNROLL_FOR(i, 16 * (STRIPS - 1)) tile->sums[i] = tile->sums[i + 16];
}
