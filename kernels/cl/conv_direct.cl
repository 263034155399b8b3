// A direct convolution, for depthwise ones and others whose sums are too short or whose filters too few for a GEMM.
//
// A work-item computes a vector along the width for each of FILTERS filters. The axes are the output's, and `grid`
// counts those blocks of filters. The weights' layout is `[groups, filters, channels, taps..]`.
//
// From the prelude: FILTERS; SLIDES, whether taps are as far apart as outputs, so that a lane's input is next its
// neighbour's; LHS and RHS, the dtypes of the weights and the input; SUM; the epilogue; and what lib/window.cl needs.

#include "lib/window.cl"

enum { WIDTH, HEIGHT, DEPTH, FILTER, CONV_GROUP };
enum { WEIGHT_CHANNEL = 3, WEIGHT_FILTER, WEIGHT_GROUP };

typedef VALUE(SUM) sum_t;
typedef struct { sum_t of[FILTERS][LANES]; } sums_t;

typedef struct {
    grid_t grid;
    index_t filters, channels;
    window_t window;
    layout_t weight, input;
    fused_args_t fused;
} args_t;

INLINE sum_t element_at(uint place, geometry_t across, __global const STORED(RHS) *row) {
    uint element;
    return holds_element(place, across, &element) ? UNPACK(RHS, row[(index_t)element * across.memory_stride]) : 0;
}

// Adds the terms of one row of taps, which starts at `taps` for the first filter, on the input's row at `row`.
INLINE void add_row(sums_t *sums, const args_t *args, vector_t vector, __global const STORED(LHS) *taps,
                    __global const STORED(RHS) *row) {
    const geometry_t across = args->window.geometry[WIDTH];
    uint place = vector.coords.along[WIDTH] * across.stride - across.padding;
    sum_t inputs[LANES];
    if (SLIDES) UNROLL_FOR(lane, LANES - 1) inputs[lane + 1] = element_at(place + lane * (uint)across.stride, across, row);
    for (int tap = 0; tap < across.taps; tap++, taps += args->weight.stride[WIDTH], place += across.dilation) {
        FOR_LANES(lane) {
            const int is_known = SLIDES && lane < LANES - 1;
            inputs[lane] = is_known ? inputs[(lane + 1) % LANES] : element_at(place + lane * (uint)across.stride, across, row);
        }
        UNROLL_FOR(filter, FILTERS) {
            const index_t own = LESSER(filter, args->filters - 1 - vector.coords.along[FILTER]);
            const sum_t weight = UNPACK(LHS, taps[own * args->weight.stride[WEIGHT_FILTER]]);
            FOR_LANES(lane) sums->of[filter][lane] = OF(multiply_add, SUM)(weight, inputs[lane], sums->of[filter][lane]);
        }
    }
}

// Whether `tap` along `axis` reads the input, and if so how far from the start of a channel.
INLINE int reads_along(const args_t *args, vector_t vector, const int axis, int tap, index_t *distance) {
    const geometry_t geometry = args->window.geometry[axis];
    const int place = vector.coords.along[axis] * geometry.stride + tap * geometry.dilation - geometry.padding;
    uint element;
    const int present = holds_element(place, geometry, &element);
    *distance = present ? (index_t)element * geometry.memory_stride : 0;
    return present;
}

KERNEL conv_direct(const args_t args, __global const STORED(LHS) *restrict weight,
                   __global const STORED(RHS) *restrict input FUSED_BUFFERS(memory)) {
    if (get_global_id(0) >= args.grid.vectors) return;
    vector_t vector = grid_vector(args.grid, get_global_id(0));
    vector.coords.along[FILTER] *= FILTERS;
    input += address_of(vector.coords, args.input);
    weight += args.weight.offset + vector.coords.along[FILTER] * args.weight.stride[WEIGHT_FILTER]
              + vector.coords.along[CONV_GROUP] * args.weight.stride[WEIGHT_GROUP];

    sums_t sums;
    UNROLL_FOR(filter, FILTERS) FOR_LANES(lane) sums.of[filter][lane] = 0;
    for (int channel = 0; channel < args.channels; channel++) {
        for (int z = 0; z < (VOLUME ? args.window.geometry[DEPTH].taps : 1); z++) {
            index_t plane = 0, row;
            if (VOLUME && !reads_along(&args, vector, DEPTH, z, &plane)) continue;
            for (int y = 0; y < args.window.geometry[HEIGHT].taps; y++) {
                if (!reads_along(&args, vector, HEIGHT, y, &row)) continue;
                add_row(&sums, &args, vector, weight + (z * args.weight.stride[DEPTH] + y * args.weight.stride[HEIGHT]),
                        input + (plane + row));
            }
        }
        weight += args.weight.stride[WEIGHT_CHANNEL];
        input += args.window.channel_stride;
    }

    // The sums move up to be the first, because an index that varied would put them in memory.
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
#pragma unroll 1
    for (int done = 0; done < FILTERS && vector.coords.along[FILTER] < args.filters; done++) {
        map_vector(&operands, vector, sums.of[0]);
        UNROLL_FOR(filter, FILTERS - 1) FOR_LANES(lane) sums.of[filter][lane] = sums.of[filter + 1][lane];
        vector.coords.along[FILTER]++;
    }
}
