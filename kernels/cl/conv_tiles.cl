// A convolution for GPUs, by implicit GEMM: the im2col matrix is never stored.
//
// The product's rows are a group's filters. Its columns are the `positions` of each image in turn,
// padded to `pitch` so that no run leaves its image; there are `columns` in all. `shape` counts the
// work-groups by column, row, part of the depth and group. Layouts have those axes, and then the image.
//
// From the prelude: LHS_ALONG_DEPTH and LHS_WIDTH, for lib/factor.cl; TENSOR_CORES; and what the files
// included need.

#define RHS_ALONG_DEPTH 0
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

#include "lib/patches.cl"

#define IMAGE 4

KERNEL conv_tiles(const shape_t shape, const index_t rows, const index_t columns, const index_t positions,
                  const index_t pitch, const index_t depth, const index_t span, const window_t window,
                  __global const STORED(LHS) *restrict weight, const layout_t weight_layout,
                  const index_t weight_step, __global const STORED(RHS) *restrict input,
                  const layout_t input_layout FUSED_PARAMETERS) {
    __local tap_t taps[2 * GROUP];
    place_t corner = place_at(get_group_id(0), shape);
    corner.along[ROW] *= TILE_ROWS;
    corner.along[COLUMN] *= TILE_COLUMNS;
    const index_t begins = corner.along[PART] * span;
    const int part_depth = LESSER(depth - begins, span);

    left_loader_t left;
    left_begin(&left, weight + address_of(corner, weight_layout), weight_layout.stride[ROW], weight_step,
               rows - corner.along[ROW], part_depth);
    right_loader_t right;
    const position_t own = corner.along[COLUMN] + ITEM % TILE_COLUMNS;
    place_t image = corner;
    image.along[IMAGE] = own / pitch;
    right_begin(&right, input + address_of(image, input_layout), taps, window, own % pitch, begins,
                own < columns ? part_depth : 0);
    MULTIPLY_TILE(part_depth)

    FOR_TILE_RUNS(
        const position_t first = corner.along[COLUMN] + tile_column;
        place_t place = corner;
        place.along[ROW] += tile_row;
        place.along[IMAGE] = first / pitch;
        place.along[COLUMN] = first % pitch;
        const int count = LESSER(positions - place.along[COLUMN], LANES);
        if (place.along[ROW] < rows && first < columns) MAP_RUN()
    )
}
