// A tiled GEMM for GPUs, of any sizes and strides. A work-group computes one tile of one split of K.
//
// From the prelude: LHS_K_MAJOR, LHS_WIDTH, RHS_K_MAJOR and RHS_WIDTH, for the loaders; TENSOR_CORES, the bits
// of their operands or 0; and what the files included need.

#include "lib/gemm/product.cl"
#if TENSOR_CORES == 64
#include "lib/nvidia/tile_f64.cl"
#elif TENSOR_CORES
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

#define SIDE(name) right_##name
#define OPERAND RHS
#define LINES TILE_COLUMNS
#define K_MAJOR RHS_K_MAJOR
#define WIDTH RHS_WIDTH
#include "lib/gemm/loader.cl"

#include "lib/gemm/main_loop.cl"
#include "lib/gemm/matmul_args.cl"
#include "lib/gemm/store_tile.cl"

KERNEL matmul_tiles(const args_t args, __global const STORED(LHS) *restrict lhs,
                    __global const STORED(RHS) *restrict rhs FUSED_BUFFERS(memory)) {
    __local k_tiles_t buffers[2];
    const coords_t corner = tile_corner(args.shape, TILE_ROWS, TILE_COLUMNS);
    const int k = k_of_split(args.k, corner);

    left_loader_t left;
    right_loader_t right;
    left_begin(&left, lhs + address_of(corner, args.lhs.layout), args.lhs.layout.stride[ROW], args.lhs.k_stride,
               args.rows - corner.along[ROW], k);
    right_begin(&right, rhs + address_of(corner, args.rhs.layout), args.rhs.layout.stride[COLUMN],
                args.rhs.k_stride, args.columns - corner.along[COLUMN], k);
    tile_t tile;
    multiply_tile(&tile, &left, &right, k, buffers);

    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    store_tile(&tile, corner, &args, &operands);
}
