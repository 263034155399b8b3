// Max pooling, with no padded copy. A work-item takes one window in several planes: see lib/copies.cl.
//
// Axes 0 to 2 are the spatial ones, and axis 3 counts planes. From the prelude: COPIES; DTYPE; LOCATES, whether the
// positions of the maxima are stored too.

#include "lib/copies.cl"

typedef VALUE(DTYPE) value_t;

// The windows along an axis of the input, which has this `size`.
typedef struct { index_t size, taps, stride, dilation, padding; } window_t;

// `lowest` is the dtype's.
typedef struct { copies_t copies; copied_t input, output; window_t x, y, z; value_t lowest; } args_t;

// The taps of a window that lie inside the input: the place of the `first`, and one past which there are none.
typedef struct { index_t first, end; } span_t;

INLINE span_t inside(window_t window, index_t number) {
    span_t span = {number * window.stride - window.padding};
    span.end = LESSER(span.first + (window.taps - 1) * window.dilation + 1, window.size);
    while (span.first < 0) span.first += window.dilation;
    return span;
}

KERNEL max_pool(const args_t args, __global const STORED(DTYPE) *restrict input, __global STORED(DTYPE) *output,
                __global int *positions) {
    if (get_global_id(0) >= args.copies.items) return;
    const coords_t coords = unravel(get_global_id(0), args.copies.shape);
    const int own = own_copies(args.copies, coords);
    const span_t xs = inside(args.x, coords.along[0]), ys = inside(args.y, coords.along[1]), zs = inside(args.z, coords.along[2]);
    const int is_empty = xs.first >= xs.end || ys.first >= ys.end || zs.first >= zs.end;

    // If no tap beats the lowest value, the first one wins.
    value_t maxima[COPIES];
    int winners[COPIES];
    UNROLL_FOR(copy, COPIES) {
        maxima[copy] = args.lowest;
        winners[copy] = is_empty ? -1 : (zs.first * args.y.size + ys.first) * args.x.size + xs.first;
    }
    for (index_t z = zs.first; z < zs.end; z += args.z.dilation) {
        for (index_t y = ys.first; y < ys.end; y += args.y.dilation) {
#pragma unroll 1
            for (index_t x = xs.first; x < xs.end; x += args.x.dilation) {
                const coords_t tap = {{x, y, z, coords.along[3]}};
                const index_t address = address_of(tap, args.input.layout);
                UNROLL_FOR(copy, COPIES) {
                    const value_t value = UNPACK(DTYPE, input[address + copy_offset(args.input, copy, own)]);
                    const int wins = !(value <= maxima[copy]) & !OF(is_nan, DTYPE)(maxima[copy]);
                    maxima[copy] = wins ? value : maxima[copy];
                    if (LOCATES) winners[copy] = wins ? (z * args.y.size + y) * args.x.size + x : winners[copy];
                }
            }
        }
    }
    const index_t first = address_of(coords, args.output.layout);
    UNROLL_FOR(copy, COPIES) {
        if (copy < own) output[first + copy * args.output.step] = PACK(DTYPE, maxima[copy]);
        if (copy < own && LOCATES) positions[first + copy * args.output.step] = winners[copy];
    }
}
