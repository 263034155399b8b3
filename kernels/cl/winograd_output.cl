// Transforms the 16 sums m of each tile into A^T m A, and applies the epilogue. See lib/winograd.cl.
//
// The transforms multiply inputs by weights that they never meet in the convolution, and those products cancel only
// within rounding. So an output is kept only if it is finite, and its true terms are together at least 1 / CANCELLATION
// of the sums that it was made of. The 17th point nearly always shows that. If not, the terms are summed channel by
// channel until they do. Where all fall short, as beside a huge input whose weight is 0, their sum takes its place.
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

// Each output, and the sum of the sizes of what it is made of.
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

// Whether an output that was made of sums of this `size` may be kept, if its true terms come to at least `terms`.
INLINE int is_accurate(float size, float terms) { return (size < INFINITY) & (size <= CANCELLATION * terms); }

// `value` if the terms of the output at `y` and `x` show it to be accurate, and otherwise their sum. This is seldom
// needed, so it is written to take few registers.
INLINE float checked(float value, float size, const args_t *args, __global const STORED(LHS) *weight,
                     __global const STORED(RHS) *input, index_t y, index_t x) {
    float sum = 0, terms = 0;
#pragma unroll 1
    for (int channel = 0; channel < args->channels; channel++) {
#pragma unroll 1
        for (int i = 0; i < 3; i++) UNROLL_FOR(j, 3) {
            const float tap = UNPACK(LHS, weight[channel * args->weight_stride + i * args->row_stride + j * args->column_stride]);
            const float term = tap * padded_element(input + channel * args->input_stride, args->input, y + i, x + j);
            sum += term;
            terms += fabs(term);
        }
        if (is_accurate(size, terms)) return value;
    }
    return sum;
}

// Stores row `i` of the tile at `place`. The terms of each output come to at least `bound`.
INLINE void store_row(const tile_t *fast, const int i, float bound, coords_t place, const args_t *args,
                      __global const STORED(LHS) *weight, __global const STORED(RHS) *input, const operands_t *operands) {
    const index_t x = place.along[ACROSS] *= 2, y = place.along[DOWN] = 2 * place.along[DOWN] + i;
    weight += address_of(place, args->weight);
    input += address_of(place, args->input.layout);
    float sums[2] = {fast->values[i][0], fast->values[i][1]};
    if (!is_accurate(fast->sizes[i][0], fmax(bound, fabs(sums[0])))) {
        sums[0] = checked(sums[0], fast->sizes[i][0], args, weight, input, y, x);
    }
    if (x + 1 < args->width && !is_accurate(fast->sizes[i][1], fmax(bound, fabs(sums[1])))) {
        sums[1] = checked(sums[1], fast->sizes[i][1], args, weight, input, y, x + 1);
    }
    const vector_t vector = {place, ACROSS, LESSER(args->width - x, 2)};
    map_vector(operands, vector, sums);
}

KERNEL winograd_output(const args_t args, __global const STORED(LHS) *restrict weight,
                       __global const STORED(RHS) *restrict input, __global const float *restrict points
                       FUSED_BUFFERS(memory)) {
    if (get_global_id(0) >= args.tiles) return;
    const coords_t tile = unravel(get_global_id(0), args.shape);
    points += address_of(tile, args.points);
    const tile_t fast = transform(points, args.point_stride);
    const float bound = points[BOUND_POINT * args.point_stride];

    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    store_row(&fast, 0, bound, tile, &args, weight, input, &operands);
    if (2 * tile.along[DOWN] + 1 < args.height) store_row(&fast, 1, bound, tile, &args, weight, input, &operands);
}
