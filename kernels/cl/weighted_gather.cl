// Sums gathered elements with weights. A work-item takes one output and its copies: see lib/copies.cl.
//
// From the prelude: COPIES; DTYPE, the source's; OUTPUT, a dtype.

#include "lib/copies.cl"

typedef VALUE(DTYPE) value_t;

// Layouts are those of the first tap and of index 0. The source's indexed axis has the stride `step`.
typedef struct {
    copies_t copies;
    copied_t source, output;
    layout_t index, weights;
    index_t step, extent, taps, index_stride, weight_stride;
} args_t;

KERNEL weighted_gather(const args_t args, __global const STORED(DTYPE) *restrict source,
                       __global STORED(OUTPUT) *restrict output, __global const int *restrict indices,
                       __global const value_t *restrict weights) {
    if (get_global_id(0) >= args.copies.items) return;
    const coords_t coords = unravel(get_global_id(0), args.copies.shape);
    const int own = own_copies(args.copies, coords);
    const index_t line = address_of(coords, args.source.layout);
    indices += address_of(coords, args.index);
    weights += address_of(coords, args.weights);

    value_t sums[COPIES];
    UNROLL_FOR(copy, COPIES) sums[copy] = 0;
#pragma unroll 2
    for (index_t tap = 0; tap < args.taps; tap++) {
        const index_t index = indices[tap * args.index_stride];
        const value_t weight = weights[tap * args.weight_stride];
        const int is_inside = index >= 0 && index < args.extent;
        const index_t address = line + (is_inside ? index * args.step : 0);
        UNROLL_FOR(copy, COPIES) {
            const value_t element = UNPACK(DTYPE, source[address + copy_offset(args.source, copy, own)]);
            sums[copy] += (is_inside & (weight != 0) ? element : 0) * weight;
        }
    }
    output += address_of(coords, args.output.layout);
    UNROLL_FOR(copy, COPIES) {
        if (copy < own) output[copy * args.output.step] = PACK(OUTPUT, sums[copy]);
    }
}
