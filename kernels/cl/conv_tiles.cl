// A convolution by implicit GEMM through local memory: the im2col matrix is never stored. K counts the taps of each
// channel in turn.
//
// From the prelude: LHS_K_MAJOR and LHS_WIDTH, for the left loader; TENSOR_CORES; and what the files
// included need.

#define RHS_K_MAJOR 0
#include "lib/gemm/product.cl"
#if TENSOR_CORES
#include "lib/nvidia/tile.cl"
#else
#include "lib/gemm/tile.cl"
#endif

#define SIDE(name) left_##name
#define OPERAND LHS
#define LINES TILE_ROWS
#define K_MAJOR LHS_K_MAJOR
#define WIDTH LHS_WIDTH
#include "lib/gemm/loader.cl"

#include "lib/gemm/im2col_loader.cl"
#include "lib/gemm/main_loop.cl"
#include "lib/gemm/conv_args.cl"
#include "lib/gemm/store_tile.cl"

KERNEL conv_tiles(const args_t args, __global const STORED(LHS) *restrict weight,
                  __global const STORED(RHS) *restrict input FUSED_BUFFERS(memory)) {
    __local tap_t taps[2 * GROUP];
    __local k_tiles_t buffers[2];
    const coords_t corner = tile_corner(args.shape, TILE_ROWS, TILE_COLUMNS);
    const int k = k_of_split(args.k, corner);

    left_loader_t left;
    left_begin(&left, weight + address_of(corner, args.weight.layout), args.weight.layout.stride[ROW],
               args.weight.k_stride, args.rows - corner.along[ROW], k);
    right_loader_t right;
    const position_t column = corner.along[COLUMN] + ITEM % TILE_COLUMNS;
    coords_t image = corner;
    image.along[IMAGE] = column / args.pitch;
    right_begin(&right, input + address_of(image, args.input), taps, args.window, column % args.pitch,
                corner.along[SPLIT] * args.k.per_split, column < args.columns ? k : 0);
    tile_t tile;
    multiply_tile(&tile, &left, &right, k, buffers);

    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    store_tile(&tile, corner, &args, &operands);
}
