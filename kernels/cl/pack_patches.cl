// Lays out the patches of a convolution's input as pack_panels.cl does a right factor, with the
// output's positions as its columns.
//
// A work-item fills one panel. `shape` counts them by position, group and image, as `input_layout`
// does. From the prelude: FACTOR, the input's dtype; and what lib/run.cl and lib/window.cl need.

#include "lib/run.cl"
#include "lib/window.cl"

KERNEL pack_patches(const shape_t shape, const index_t channels, const index_t taps, const window_t window,
                    __global const STORED(FACTOR) *restrict input, const layout_t input_layout,
                    __global VALUE(FACTOR) *restrict panels) {
    const place_t place = place_at(get_global_id(0), shape);
    input += address_of(place, input_layout);
    panels += get_global_id(0) * channels * taps * LANES;
    tap_t corners[LANES];
    FOR_EACH(LANES) corners[lane] = corner_at(place.along[0] * LANES + lane, window);

    for (index_t number = 0; number < taps; number++) {
        const tap_t tap = tap_at(number, window);
        index_t addresses[LANES];
        int present[LANES], dense = 1;
        FOR_EACH(LANES) {
            present[lane] = reads_element(corners[lane], tap, window, &addresses[lane]);
            addresses[lane] = present[lane] ? addresses[lane] : 0;
            dense &= present[lane] & (addresses[lane] == addresses[0] + lane);
        }
        for (index_t channel = 0; channel < channels; channel++) {
            __global const STORED(FACTOR) *plane = input + channel * window.channel_stride;
            __global VALUE(FACTOR) *line = panels + ((size_t)channel * taps + number) * LANES;
            if (dense) {
                FOR_LANES line[lane] = UNPACK(FACTOR, plane[addresses[0] + lane]);
            } else {
                UNROLL for (int lane = 0; lane < LANES; lane++) {
                    const VALUE(FACTOR) element = UNPACK(FACTOR, plane[addresses[lane]]);
                    line[lane] = present[lane] ? element : 0;
                }
            }
        }
    }
}
