// Vectors: up to LANES neighbours along one axis, which a work-item loads, computes and stores together.
// A vector is an array, and `count` says how many of its lanes hold elements.
//
// The prelude includes this wherever it defines LANES, and lib/access.cl for each dtype in use.

// Loops over every lane, over the first `count`, and over a tree in which `lane` takes in
// `lane + reach` until lane 0 has taken in all.
#if CPU_SHAPED
// Left as a loop for the vectoriser, which would not get to see it once it was unrolled. Unasked, that would use half
// of each register of AVX-512, and wait for each step of a long expression before the next.
#define FOR_LANES(lane) \
    _Pragma("clang loop unroll(disable) vectorize(assume_safety) vectorize_width(LESSER(LANES & -LANES, 4 * SIMD_FLOATS))") \
    for (int lane = 0; lane < LANES; lane++)
#define FOR_FIRST_LANES(lane, count) \
    _Pragma("clang loop unroll(disable) vectorize(disable)") for (int lane = 0; lane < (count); lane++)
#define FOR_LANE_PAIRS(lane, reach) \
    UNROLL for (int reach = LANES / 2; reach > 0; reach /= 2) \
        _Pragma("clang loop unroll(disable) vectorize(assume_safety)") for (int lane = 0; lane < reach; lane++)
#else
#define FOR_LANES(lane) UNROLL_FOR(lane, LANES)
#define FOR_FIRST_LANES(lane, count) UNROLL_FOR(lane, LANES) if (lane < (count))
#define FOR_LANE_PAIRS(lane, reach) UNROLL for (int reach = LANES / 2; reach > 0; reach /= 2) FOR_FIRST_LANES(lane, reach)
// The built-in type of a whole vector.
#define VECTOR(d) JOIN(STORED(d), LANES)
#endif

// Whether a part of a dense vector moves as fast as a whole one. AVX-512 has masks for elements of any size.
#if CPU_SHAPED
#define HAS_MASKS (SIMD_FLOATS == 16)
#else
#define HAS_MASKS 0
#endif

// Whether one instruction can move the vector. That is decided when the kernel runs: the branch costs
// next to nothing, and one kernel then serves every layout.
INLINE int is_dense(index_t address, index_t stride, int count) {
    return stride == 1 && count == LANES && (CPU_SHAPED || (address & (LANES - 1)) == 0);
}

typedef struct {
    // Those of lane 0.
    coords_t coords;
    // The axis that the lanes lie along, and how many of them hold elements.
    int axis, count;
} vector_t;

// A shape whose innermost axis, `length` elements long, is cut into vectors. `shape` counts those, and
// there are so many `vectors` in all.
typedef struct { shape_t shape; index_t length, vectors; } grid_t;

INLINE vector_t grid_vector(grid_t grid, position_t number) {
    vector_t vector = {unravel(number, grid.shape), 0};
    vector.coords.along[0] *= LANES;
    vector.count = LESSER(grid.length - vector.coords.along[0], LANES);
    return vector;
}

// A loop over the STEPS vectors of `grid` that the work-item number `item` takes. A group's are consecutive.
#define FOR_GRID(number, grid, item) _Pragma("unroll 1") \
    for (position_t number = (position_t)(item) / GROUP * GROUP * STEPS + (position_t)(item) % GROUP, number##_step = 0; \
         number##_step < STEPS && number < (position_t)(grid).vectors; number##_step++, number += GROUP)

// Cuts a line of `length` elements into vectors that are aligned in memory, if its first element is `skew` past an
// aligned address. The vector is moved back by that from where it starts, and may be left empty.
INLINE void realign(vector_t *vector, index_t length, int skew) {
    const index_t end = LESSER(vector->coords.along[0] - skew + LANES, length);
    vector->coords.along[0] = vector->coords.along[0] > 0 ? vector->coords.along[0] - skew : 0;
    vector->count = end - vector->coords.along[0];
}
