// A GEMM of any sizes and strides in register tiles, with no local memory and no barrier. A work-group computes one
// tile of one split of K.
//
// From the prelude: LHS_K_MAJOR, LHS_WIDTH, RHS_K_MAJOR and RHS_WIDTH, for the readers; and what the files included need.

#include "lib/gemm/product.cl"
#include "lib/gemm/sums.cl"

#define SIDE(name) left_##name
#define OPERAND LHS
#define LINES ITEM_ROWS
#define LINE_IN_TILE row_in_tile
#define K_MAJOR LHS_K_MAJOR
#define WIDTH LHS_WIDTH
#include "lib/gemm/reader.cl"

#define SIDE(name) right_##name
#define OPERAND RHS
#define LINES ITEM_COLUMNS
#define LINE_IN_TILE column_in_tile
#define K_MAJOR RHS_K_MAJOR
#define WIDTH RHS_WIDTH
#include "lib/gemm/reader.cl"

#include "lib/gemm/register_loop.cl"
#include "lib/gemm/matmul_args.cl"
#include "lib/gemm/store_tile.cl"

KERNEL matmul_registers(const args_t args, __global const STORED(LHS) *restrict lhs,
                        __global const STORED(RHS) *restrict rhs FUSED_BUFFERS(memory)) {
    const coords_t corner = tile_corner(args.shape, TILE_ROWS, TILE_COLUMNS);
    left_reader_t left;
    right_reader_t right;
    left_begin(&left, lhs + address_of(corner, args.lhs.layout), args.lhs.layout.stride[ROW], args.lhs.k_stride,
               args.rows - corner.along[ROW]);
    right_begin(&right, rhs + address_of(corner, args.rhs.layout), args.rhs.layout.stride[COLUMN], args.rhs.k_stride,
                args.columns - corner.along[COLUMN]);
    tile_t tile;
    FOR_TILE(row, column) tile.sums[row][column] = 0;
    add_product(&tile, &left, &right, k_of_split(args.k, corner));

    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    store_tile(&tile, corner, &args, &operands);
}
