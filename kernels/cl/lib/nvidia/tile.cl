// What lib/tile.cl provides, on NVIDIA's tensor cores, for f16 and bf16 factors of one dtype.
//
// Each warp computes 64 by 32 of the tile. Slabs keep their 16 bits and lie the way that memory does,
// since the loads of the operands can transpose. From the prelude: what lib/tile.cl and
// lib/nvidia/ptx.cl need, and LHS_ALONG_DEPTH and RHS_ALONG_DEPTH.

#include "lib/nvidia/ptx.cl"

typedef ushort slab_t;
typedef union { ushort4 whole; slab_t part[4]; } quad_t;

#define TO_SLAB(d, stored) (stored)
#define SLAB_IS_TURNED(along_depth) 0
// With 16 bytes of padding, the eight rows of a block meet in no bank.
#define PITCH(lines, along_depth) (((along_depth) ? DEPTH : (lines)) + 8)
#define SLAB_AT(lines, along_depth, line, k) \
    ((along_depth) ? (line) * PITCH(lines, 1) + (k) : (k) * PITCH(lines, 0) + (line))
#define SLAB_SIZE(lines, along_depth) (((along_depth) ? (lines) : DEPTH) * PITCH(lines, along_depth))

#define WARP_TOP (WARP / (TILE_COLUMNS / 32) * 64)
#define WARP_LEFT (WARP % (TILE_COLUMNS / 32) * 32)

typedef struct __attribute__((aligned(16))) {
    slab_t left[SLAB_SIZE(TILE_ROWS, LHS_ALONG_DEPTH)], right[SLAB_SIZE(TILE_COLUMNS, RHS_ALONG_DEPTH)];
} slabs_t;

INLINE void accumulate(float *tile, __local const slabs_t *slabs, int k) {
    uint left[4], right[2][4];
    UNROLL for (int pair = 0; pair < 2; pair++) {
        load_operands(right[pair], slabs->right + SLAB_AT(TILE_COLUMNS, RHS_ALONG_DEPTH, WARP_LEFT + pair * 16, k),
                      PITCH(TILE_COLUMNS, RHS_ALONG_DEPTH), RHS_ALONG_DEPTH, 0);
    }
    UNROLL for (int block = 0; block < 4; block++) {
        load_operands(left, slabs->left + SLAB_AT(TILE_ROWS, LHS_ALONG_DEPTH, WARP_TOP + block * 16, k),
                      PITCH(TILE_ROWS, LHS_ALONG_DEPTH), LHS_ALONG_DEPTH, 1);
        UNROLL for (int n = 0; n < 4; n++) {
            multiply_blocks(tile + block * 16 + n * 4, left, right[n / 2] + n % 2 * 2);
        }
    }
}

#define MULTIPLY_TILE(depth) \
    __local slabs_t buffers[2]; \
    float tile[64] = {0}; \
    left_fetch(&left); \
    right_fetch(&right); \
    for (int done = 0, buffer = 0; done < (depth); done += DEPTH, buffer ^= 1) { \
        left_stash(&left, buffers[buffer].left); \
        right_stash(&right, buffers[buffer].right); \
        SYNC(); \
        left_fetch(&left); \
        right_fetch(&right); \
        UNROLL for (int k = 0; k < DEPTH; k += 16) accumulate(tile, &buffers[buffer], k); \
    }

#define FOR_TILE_RUNS(statements) FOR_BLOCK_RUNS(4, WARP_TOP + block * 16, WARP_LEFT, statements)
