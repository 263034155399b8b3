// A GEMM for CPUs, from operands that pack_panels.cl has laid out. There are no barriers.
//
// A work-item takes one panel of LANES columns, which stays in its cache, down `stack` panels of
// TILE_ROWS rows. For each, its micro-kernel keeps TILE_ROWS by two registers of sums. `shape` counts the
// work-items, and the operands' layouts count panels.
//
// From the prelude: TILE_ROWS; SIMD_LANES, half of LANES; and what lib/gemm/product.cl needs.

#include "lib/gemm/product.cl"

typedef JOIN(STORED(SUM), SIMD_LANES) simd_t;
typedef union { simd_t halves[2]; sum_t sums[LANES]; } tile_row_t;

typedef struct {
    shape_t shape;
    index_t rows, columns;
    split_k_t k;
    int stack;
    layout_t lhs, rhs;
    fused_args_t fused;
} args_t;

INLINE simd_t multiply_add(sum_t a, simd_t b, simd_t c) {
#pragma OPENCL FP_CONTRACT ON
    return a * b + c;
}

INLINE void micro_kernel(tile_row_t tile[TILE_ROWS], __global const sum_t *left, __global const sum_t *right, int length) {
    simd_t first_half[TILE_ROWS], second_half[TILE_ROWS];
    UNROLL_FOR(row, TILE_ROWS) first_half[row] = second_half[row] = 0;
#pragma unroll 4
    for (int k = 0; k < length; k++, left += TILE_ROWS, right += LANES) {
        const simd_t near = ((__global const simd_t *)right)[0], far = ((__global const simd_t *)right)[1];
        UNROLL_FOR(row, TILE_ROWS) {
            first_half[row] = multiply_add(left[row], near, first_half[row]);
            second_half[row] = multiply_add(left[row], far, second_half[row]);
        }
    }
    UNROLL_FOR(row, TILE_ROWS) {
        tile[row].halves[0] = first_half[row];
        tile[row].halves[1] = second_half[row];
    }
}

KERNEL matmul_panels(const args_t args, __global const sum_t *restrict lhs,
                     __global const sum_t *restrict rhs FUSED_BUFFERS(memory)) {
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    coords_t panel = unravel(get_global_id(0), args.shape);
    const index_t first = panel.along[ROW] * args.stack, skipped = panel.along[SPLIT] * args.k.per_split;

    for (index_t down = first; down < first + args.stack && down * TILE_ROWS < args.rows; down++) {
        panel.along[ROW] = down;
        tile_row_t tile[TILE_ROWS];
        micro_kernel(tile, lhs + ((size_t)address_of(panel, args.lhs) * args.k.whole + skipped) * TILE_ROWS,
                     rhs + ((size_t)address_of(panel, args.rhs) * args.k.whole + skipped) * LANES,
                     k_of_split(args.k, panel));

        vector_t vector = {panel, COLUMN};
        vector.coords.along[COLUMN] *= LANES;
        vector.count = LESSER(args.columns - vector.coords.along[COLUMN], LANES);
#pragma unroll 1
        for (int row = 0; row < LESSER(args.rows - down * TILE_ROWS, TILE_ROWS); row++) {
            vector.coords.along[ROW] = down * TILE_ROWS + row;
            map_vector(&operands, vector, tile[row].sums);
        }
    }
}
