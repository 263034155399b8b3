// Stores the roots of a fused expression, for any layouts.
//
// The innermost axis, `length` elements long, is cut into runs, and `shape` counts those. Each
// work-item computes STEPS consecutive runs of the `runs` that there are.
//
// From the prelude: STEPS, and what lib/fused.cl needs.

#include "lib/fused.cl"

KERNEL map(const shape_t shape, const index_t length, const index_t runs FUSED_PARAMETERS) {
    const position_t first_run = (position_t)get_global_id(0) * STEPS;
    for (position_t run = first_run; run < LESSER(first_run + STEPS, (position_t)runs); run++) {
        place_t place = place_at(run, shape);
        place.along[0] *= LANES;
        const int count = LESSER(length - place.along[0], LANES);
        MAP_RUN()
    }
}
