// What the tiled kernels of a product share.
//
// From the prelude: ROLLED, whether the epilogue's code should stand once for all of a work-item's rows.

#if ROLLED
#define UNROLL_UNLESS_ROLLED _Pragma("unroll 1")
#else
#define UNROLL_UNLESS_ROLLED UNROLL
#endif

// Takes a run of a matrix product's tile, which has its corner at `corner`, through the epilogue.
#define FINISH_TILE_RUN \
    place_t place = corner; \
    place.along[ROW] += tile_row; \
    place.along[COLUMN] += tile_column; \
    const int count = LESSER(columns - place.along[COLUMN], LANES); \
    if (place.along[ROW] < rows && count > 0) MAP_RUN()
