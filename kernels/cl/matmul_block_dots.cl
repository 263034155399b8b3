// A product with few rows on a CPU, from operands that are both dense along K. Neither is packed.
//
// A work-item takes a tile of up to TILE_ROWS by LANES, in blocks of BLOCK_ROWS by BLOCK_COLUMNS dot products. Each of
// those has a register of partial sums, so a block reads each of its lines once. Its columns are streams side by side,
// which a CPU needs to keep up with memory.
//
// From the prelude: those constants, and what lib/gemm/product.cl needs.

#include "lib/gemm/product.cl"
#include "lib/gemm/matmul_args.cl"

// Fills the block of `tile` at `row` and `column`. Lines past the last of so many `rows` or `columns` repeat it.
INLINE void multiply_block(sum_t tile[TILE_ROWS][LANES], int row, int column, int rows, int columns, int length,
                           __global const STORED(LHS) *lhs, index_t row_stride,
                           __global const STORED(RHS) *rhs, index_t column_stride) {
    __global const STORED(LHS) *left[BLOCK_ROWS];
    __global const STORED(RHS) *right[BLOCK_COLUMNS];
    UNROLL_FOR(i, BLOCK_ROWS) left[i] = lhs + LESSER(row + i, rows - 1) * row_stride;
    UNROLL_FOR(j, BLOCK_COLUMNS) right[j] = rhs + LESSER(column + j, columns - 1) * column_stride;

    sum_t sums[BLOCK_ROWS][BLOCK_COLUMNS] = {{0}};
    // Asking for vectors allows the compiler to give each lane a sum of its own.
#pragma clang loop vectorize(assume_safety) vectorize_width(SIMD_FLOATS * sizeof(float) / sizeof(sum_t)) interleave_count(1)
    for (int k = 0; k < length; k++) {
        UNROLL_FOR(i, BLOCK_ROWS) UNROLL_FOR(j, BLOCK_COLUMNS) {
            sums[i][j] = OF(multiply_add, SUM)(UNPACK(LHS, left[i][k]), UNPACK(RHS, right[j][k]), sums[i][j]);
        }
    }
    UNROLL_FOR(i, BLOCK_ROWS) UNROLL_FOR(j, BLOCK_COLUMNS) tile[row + i][column + j] = sums[i][j];
}

KERNEL matmul_block_dots(const args_t args, __global const STORED(LHS) *restrict lhs,
                         __global const STORED(RHS) *restrict rhs FUSED_BUFFERS(memory)) {
    const coords_t corner = tile_corner(args.shape, TILE_ROWS, LANES);
    vector_t vector = output_vector(&args, corner);
    const int rows = LESSER(args.rows - corner.along[ROW], TILE_ROWS);
    lhs += address_of(corner, args.lhs.layout);
    rhs += address_of(corner, args.rhs.layout);

    sum_t tile[TILE_ROWS][LANES];
    if (vector.count < LANES) for (int row = 0; row < rows; row++) FOR_LANES(lane) tile[row][lane] = 0;
    for (int column = 0; column < vector.count; column += BLOCK_COLUMNS) {
        for (int row = 0; row < rows; row += BLOCK_ROWS) {
            multiply_block(tile, row, column, rows, vector.count, k_of_split(args.k, corner), lhs,
                           args.lhs.layout.stride[ROW], rhs, args.rhs.layout.stride[COLUMN]);
        }
    }
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
#pragma unroll 1
    for (int row = 0; row < rows; row++, vector.coords.along[ROW]++) map_vector(&operands, vector, tile[row]);
}
