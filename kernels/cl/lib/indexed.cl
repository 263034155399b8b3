// Runs of elements that are picked by indices.
//
// Work-items map to runs as in map.cl. From the prelude: STEPS; ELEMENT, any dtype of the elements'
// width, since only bits move; INDEX, the indices' dtype; and what lib/run.cl needs.

#include "lib/run.cl"

#define INDEXED_PARAMETERS \
    const shape_t shape, const index_t length, const index_t runs, \
    __global STORED(ELEMENT) *base, const layout_t base_layout, const index_t step, const index_t extent, \
    __global const STORED(INDEX) *restrict index, const layout_t index_layout, \
    __global uint *faults, const int fault

// Runs its statements for each run of this work-item, with `place`, `count` and `indices`.
#define FOR_INDEXED_RUNS(statements) \
    const position_t first_run = (position_t)get_global_id(0) * STEPS; \
    for (position_t run = first_run; run < LESSER(first_run + STEPS, (position_t)runs); run++) { \
        place_t place = place_at(run, shape); \
        place.along[0] *= LANES; \
        const int count = LESSER(length - place.along[0], LANES); \
        STORED(INDEX) indices[LANES]; \
        LOAD_RUN(INDEX, indices, index, address_of(place, index_layout), index_layout.stride[0], count) \
        statements \
    }

#define IN_RANGE(lane) (indices[lane] >= 0 && indices[lane] < extent)
#define PICKED(lane) (address_of(place, base_layout) + (lane) * base_layout.stride[0] + (index_t)indices[lane] * step)

// Many work-items may report the same fault at once.
#define REPORT_FAULT() atomic_or(faults + fault, 1u)
