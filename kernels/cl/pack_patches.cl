// im2col: lays out the patches of a convolution's input as pack_panels.cl does a right operand, with the
// output's positions as its columns.
//
// A work-item fills one panel. `shape` counts them by position, group and image, as the input's layout
// does. From the prelude: OPERAND, the input's dtype; and what lib/window.cl needs.

#include "lib/window.cl"

typedef struct { shape_t shape; index_t channels, taps; window_t window; layout_t input; } args_t;

KERNEL pack_patches(const args_t args, __global const STORED(OPERAND) *restrict input,
                    __global VALUE(OPERAND) *restrict panels) {
    const window_t window = args.window;
    const coords_t coords = unravel(get_global_id(0), args.shape);
    input += address_of(coords, args.input);
    panels += get_global_id(0) * args.channels * args.taps * LANES;
    tap_t corners[LANES];
    FOR_FIRST_LANES(lane, LANES) corners[lane] = corner_at(coords.along[0] * LANES + lane, window);

    for (index_t number = 0; number < args.taps; number++) {
        const tap_t tap = tap_at(number, window);
        index_t addresses[LANES];
        int present[LANES], dense = 1;
        FOR_FIRST_LANES(lane, LANES) {
            present[lane] = reads_element(corners[lane], tap, window, &addresses[lane]);
            addresses[lane] = present[lane] ? addresses[lane] : 0;
            dense &= present[lane] & (addresses[lane] == addresses[0] + lane);
        }
        for (index_t channel = 0; channel < args.channels; channel++) {
            __global const STORED(OPERAND) *plane = input + channel * window.channel_stride;
            __global VALUE(OPERAND) *line = panels + ((size_t)channel * args.taps + number) * LANES;
            if (dense) {
                FOR_LANES(lane) line[lane] = UNPACK(OPERAND, plane[addresses[0] + lane]);
            } else {
                UNROLL_FOR(lane, LANES) {
                    const VALUE(OPERAND) element = UNPACK(OPERAND, plane[addresses[lane]]);
                    line[lane] = present[lane] ? element : 0;
                }
            }
        }
    }
}
