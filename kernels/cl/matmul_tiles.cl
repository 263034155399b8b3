// A matrix product for GPUs, of any sizes and strides, through tiles in local memory.
//
// A work-group computes one tile over `span` of the depth, and `shape` counts the groups. From the
// prelude: LHS_ALONG_DEPTH, LHS_WIDTH, RHS_ALONG_DEPTH and RHS_WIDTH, for lib/factor.cl; TENSOR_CORES;
// and what the files included need.

#include "lib/product.cl"
#include "lib/tiled.cl"
#if TENSOR_CORES
#include "lib/nvidia/tile.cl"
#else
#include "lib/tile.cl"
#endif

#define SIDE(name) left_##name
#define FACTOR LHS
#define LINES TILE_ROWS
#define ALONG_DEPTH LHS_ALONG_DEPTH
#define WIDTH LHS_WIDTH
#include "lib/factor.cl"

#define SIDE(name) right_##name
#define FACTOR RHS
#define LINES TILE_COLUMNS
#define ALONG_DEPTH RHS_ALONG_DEPTH
#define WIDTH RHS_WIDTH
#include "lib/factor.cl"

KERNEL matmul_tiles(const shape_t shape, const index_t rows, const index_t columns, const index_t depth,
                    const index_t span, FACTOR_PARAMETERS FUSED_PARAMETERS) {
    place_t corner = place_at(get_group_id(0), shape);
    corner.along[ROW] *= TILE_ROWS;
    corner.along[COLUMN] *= TILE_COLUMNS;
    const int part_depth = LESSER(depth - corner.along[PART] * span, span);

    left_loader_t left;
    right_loader_t right;
    left_begin(&left, lhs + address_of(corner, lhs_layout), lhs_layout.stride[ROW], lhs_step,
               rows - corner.along[ROW], part_depth);
    right_begin(&right, rhs + address_of(corner, rhs_layout), rhs_layout.stride[COLUMN], rhs_step,
                columns - corner.along[COLUMN], part_depth);
    MULTIPLY_TILE(part_depth)

    FOR_TILE_RUNS(FINISH_TILE_RUN)
}
