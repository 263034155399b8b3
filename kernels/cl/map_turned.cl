// A map in which some input is dense along axis 1 while the outputs are dense along axis 0.
//
// Each work-item computes a square of LANES by LANES elements. It loads such an input by columns and
// turns it in registers, so that both sides move as vectors, with no local memory. A work-group
// covers a tile of squares, ACROSS wide, and `shape` counts tiles along its first two axes.
//
// From the prelude: ACROSS, and what lib/fused.cl needs.

#include "lib/fused.cl"

#define FOR_LINES UNROLL for (int line = 0; line < LANES; line++)

#define LOAD_SQUARE(n, d, from) \
    STORED(d) square_##n[LANES][LANES]; \
    const int turned_##n = input_layout_##n.stride[1] == 1; \
    FOR_LINES { \
        const layout_t layout = input_layout_##n; \
        const int lines = turned_##n ? count : rows, along = turned_##n ? rows : count; \
        const index_t pitch = turned_##n ? layout.stride[0] : layout.stride[1]; \
        const index_t stride = turned_##n ? 1 : layout.stride[0]; \
        const index_t address = address_of(place, layout) + LESSER(line, lines - 1) * pitch; \
        JOIN(from, _RUN)(d, square_##n[line], input_##n, address, stride, along) \
    }

#define TAKE_ROW(n, d, from) \
    STORED(d) in_##n[LANES]; \
    FOR_LANES in_##n[lane] = turned_##n ? square_##n[lane][line] : square_##n[line][lane];

KERNEL map_turned(const shape_t shape, const index_t width, const index_t height FUSED_PARAMETERS) {
    place_t place = place_at(get_group_id(0), shape);
    place.along[0] = (place.along[0] * ACROSS + ITEM % ACROSS) * LANES;
    place.along[1] = (place.along[1] * (GROUP / ACROSS) + ITEM / ACROSS) * LANES;
    if (place.along[0] >= width || place.along[1] >= height) return;
    const int count = LESSER(width - place.along[0], LANES);
    const int rows = LESSER(height - place.along[1], LANES);

    INPUTS(LOAD_SQUARE)
    FOR_LINES if (line < rows) {
        INPUTS(TAKE_ROW)
        FINISH_RUN()
        place.along[1]++;
    }
}
