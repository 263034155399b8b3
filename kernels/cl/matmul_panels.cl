// A matrix product for CPUs, from factors that pack_panels.cl has laid out. There are no barriers.
//
// A work-item takes one panel of LANES columns, which stays in its cache, down `stack` panels of
// TILE_ROWS rows. For each it keeps TILE_ROWS by two vectors of sums in registers. `shape` counts the
// work-items, and the factors' layouts count panels.
//
// From the prelude: TILE_ROWS; VECTOR_LANES, half of LANES; and what lib/product.cl needs.

#include "lib/product.cl"

#define FOR_ROWS UNROLL for (int row = 0; row < TILE_ROWS; row++)
#define LOAD_VECTOR(address) (*(__global const vector_t *)(address))

typedef JOIN(STORED(SUM), VECTOR_LANES) vector_t;

INLINE vector_t multiply_add(sum_t a, vector_t b, vector_t c) {
#pragma OPENCL FP_CONTRACT ON
    return a * b + c;
}

KERNEL matmul_panels(const shape_t shape, const index_t rows, const index_t columns, const index_t depth,
                     const index_t span, const int stack,
                     __global const sum_t *restrict lhs, const layout_t lhs_layout,
                     __global const sum_t *restrict rhs, const layout_t rhs_layout FUSED_PARAMETERS) {
    place_t panel = place_at(get_global_id(0), shape);
    const index_t first = panel.along[ROW] * stack, skipped = panel.along[PART] * span;
    const int part_depth = LESSER(depth - skipped, span);

    for (index_t down = first; down < first + stack && down * TILE_ROWS < rows; down++) {
        panel.along[ROW] = down;
        __global const sum_t *left = lhs + ((size_t)address_of(panel, lhs_layout) * depth + skipped) * TILE_ROWS;
        __global const sum_t *right = rhs + ((size_t)address_of(panel, rhs_layout) * depth + skipped) * LANES;

        vector_t first_half[TILE_ROWS], second_half[TILE_ROWS];
        FOR_ROWS first_half[row] = second_half[row] = 0;
#pragma unroll 4
        for (int k = 0; k < part_depth; k++, left += TILE_ROWS, right += LANES) {
            const vector_t near = LOAD_VECTOR(right), far = LOAD_VECTOR(right + VECTOR_LANES);
            FOR_ROWS {
                first_half[row] = multiply_add(left[row], near, first_half[row]);
                second_half[row] = multiply_add(left[row], far, second_half[row]);
            }
        }

        union { vector_t halves[2]; sum_t part[LANES]; } tile[TILE_ROWS];
        FOR_ROWS {
            tile[row].halves[0] = first_half[row];
            tile[row].halves[1] = second_half[row];
        }
        place_t place = panel;
        place.along[COLUMN] *= LANES;
        const int count = LESSER(columns - place.along[COLUMN], LANES);
#pragma unroll 1
        for (int row = 0; row < LESSER(rows - down * TILE_ROWS, TILE_ROWS); row++) {
            const sum_t *sums = tile[row].part;
            place.along[ROW] = down * TILE_ROWS + row;
            MAP_RUN()
        }
    }
}
