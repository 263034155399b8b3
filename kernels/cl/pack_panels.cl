// Copies one factor of a product into panels for matmul_panels.cl: [batch, panel, depth, LANES], in the
// type that it is computed in. The last panel is padded to its full width.
//
// `layout` is over the lines (rows on the left, columns on the right), the depth and the batch axes.
// A work-item copies `span` of the depth of one panel; `shape` counts those along the same axes.
//
// From the prelude: FACTOR, a dtype; and what lib/run.cl needs.

#include "lib/run.cl"

KERNEL pack_panels(const shape_t shape, const index_t lines, const index_t depth, const index_t span,
                   __global const STORED(FACTOR) *restrict factor, const layout_t layout,
                   __global VALUE(FACTOR) *restrict panels) {
    place_t place = place_at(get_global_id(0), shape);
    const size_t batch = get_global_id(0) / shape.size[0] / shape.size[1];
    const size_t panel = batch * shape.size[0] + place.along[0];
    place.along[0] *= LANES;
    place.along[1] *= span;
    const int count = LESSER(lines - place.along[0], LANES), end = LESSER(depth - place.along[1], span);
    factor += address_of(place, layout);
    panels += (panel * depth + place.along[1]) * LANES;

    if (layout.stride[0] == 1 && count == LANES) {
        for (int k = 0; k < end; k++, factor += layout.stride[1], panels += LANES) {
            FOR_LANES panels[lane] = UNPACK(FACTOR, factor[lane]);
        }
    } else {
        index_t starts[LANES];
        UNROLL for (int lane = 0; lane < LANES; lane++) starts[lane] = LESSER(lane, count - 1) * layout.stride[0];
        for (int k = 0; k < end; k++, factor += layout.stride[1], panels += LANES) {
            UNROLL for (int lane = 0; lane < LANES; lane++) panels[lane] = UNPACK(FACTOR, factor[starts[lane]]);
        }
    }
}
