// Adds up the parts of a product whose depth was split, in order, and applies the epilogue.
//
// A work-item takes one run of a row. The parts' rows are padded to whole runs, so that the loop has no
// branch and its loads overlap. From the prelude: what lib/product.cl needs.

#include "lib/product.cl"

KERNEL sum_parts(const shape_t shape, const index_t columns, const index_t runs, const int parts,
                 __global const sum_t *restrict partial, const layout_t partial_layout FUSED_PARAMETERS) {
    if (get_global_id(0) >= runs) return;
    place_t place = place_at(get_global_id(0), shape);
    place.along[COLUMN] *= LANES;
    const int count = LESSER(columns - place.along[COLUMN], LANES);

    sum_t sums[LANES], next[LANES];
    FOR_LANES sums[lane] = 0;
#if !CPU_SHAPED
#pragma unroll 8
#endif
    for (int part = 0; part < parts; part++) {
        LOAD_DENSE(SUM, next, partial, address_of(place, partial_layout) + part * partial_layout.stride[PART])
        FOR_LANES sums[lane] = OF(add, SUM)(sums[lane], next[lane]);
    }
    MAP_RUN()
}
