// Transforms the 16 sums m of each tile into A^T m A, and applies the epilogue. See lib/winograd.cl.
//
// The transforms multiply inputs by weights that they never meet in the convolution, and those products cancel only
// within rounding. So an output is kept only if it is finite, and its true terms are together at least 1 / CANCELLATION
// of the sums that it was made of. Its own size often shows that, and otherwise the terms of the first few channels do.
// Where all of them fall short, as beside a huge input whose weight is 0, their direct sum takes its place.
//
// A work-item takes one tile of one filter, and `shape` counts them. From the prelude: LHS and RHS, the dtypes of the
// weights and the input; LANES, which is 2; and the epilogue.

#include "lib/winograd.cl"

#define CANCELLATION 8

typedef struct {
    shape_t shape;
    index_t tiles, point_stride, height, width, channels;
    // The strides along the channels, and those of the taps.
    index_t input_stride, weight_stride, row_stride, column_stride;
    planes_t input;
    layout_t weight, points;
    fused_args_t fused;
} args_t;

// Each output, and the sum of the sizes of its terms.
typedef struct { float values[2][2], sizes[2][2]; } tile_t;

INLINE tile_t transform(__global const float *points, index_t stride) {
    float values[2][4], sizes[2][4];
    UNROLL_FOR(j, 4) {
        float m[4];
        UNROLL_FOR(i, 4) m[i] = points[(4 * i + j) * stride];
        values[0][j] = m[0] + m[1] + m[2];
        values[1][j] = m[1] - m[2] - m[3];
        UNROLL_FOR(i, 2) sizes[i][j] = fabs(m[i]) + fabs(m[i + 1]) + fabs(m[i + 2]);
    }
    tile_t tile;
    UNROLL_FOR(i, 2) {
        tile.values[i][0] = values[i][0] + values[i][1] + values[i][2];
        tile.values[i][1] = values[i][1] - values[i][2] - values[i][3];
        UNROLL_FOR(j, 2) tile.sizes[i][j] = sizes[i][j] + sizes[i][j + 1] + sizes[i][j + 2];
    }
    return tile;
}

INLINE void add_channel(tile_t *direct, patch_t patch, filter_t filter) {
    UNROLL_FOR(i, 2) UNROLL_FOR(j, 2) UNROLL_FOR(y, 3) UNROLL_FOR(x, 3) {
        const float weight = filter.at[y][x], input = patch.at[i + y][j + x];
        direct->values[i][j] = multiply_add_f32(weight, input, direct->values[i][j]);
        direct->sizes[i][j] = multiply_add_f32(fabs(weight), fabs(input), direct->sizes[i][j]);
    }
}

INLINE int is_accurate(const tile_t *fast, const tile_t *direct, int i, int j) {
    const float terms = fmax(fabs(fast->values[i][j]), direct->sizes[i][j]);
    return (fast->sizes[i][j] < INFINITY) & (fast->sizes[i][j] <= CANCELLATION * terms);
}

KERNEL winograd_output(const args_t args, __global const STORED(LHS) *restrict weight,
                       __global const STORED(RHS) *restrict input, __global const float *restrict points
                       FUSED_BUFFERS(memory)) {
    if (get_global_id(0) >= args.tiles) return;
    const coords_t tile = unravel(get_global_id(0), args.shape);
    const tile_t fast = transform(points + address_of(tile, args.points), args.point_stride);
    const index_t rows = args.height - 2 * tile.along[DOWN], columns = args.width - 2 * tile.along[ACROSS];

    weight += address_of(tile, args.weight);
    input += address_of(tile, args.input.layout);
    tile_t direct = {{{0}}};
#pragma unroll 1
    for (int channel = 0; channel < args.channels; channel++) {
        int is_settled = 1;
        UNROLL_FOR(i, 2) UNROLL_FOR(j, 2) is_settled &= is_accurate(&fast, &direct, i, j) | (i >= rows) | (j >= columns);
        if (is_settled) break;
        add_channel(&direct, load_patch(input + channel * args.input_stride, args.input, tile),
                    load_filter(weight + channel * args.weight_stride, args.row_stride, args.column_stride));
    }

    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    vector_t vector = {tile, ACROSS, LESSER(columns, 2)};
    vector.coords.along[ACROSS] *= 2;
    UNROLL_FOR(i, 2) if (i < rows) {
        float sums[2];
        UNROLL_FOR(j, 2) sums[j] = is_accurate(&fast, &direct, i, j) ? fast.values[i][j] : direct.values[i][j];
        vector.coords.along[DOWN] = 2 * tile.along[DOWN] + i;
        map_vector(&operands, vector, sums);
    }
}
