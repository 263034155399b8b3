// Runs: up to LANES neighbours along one axis, which a work-item loads, computes and stores together.
//
// From the prelude: LANES. Whether a run is dense, and so moves as one vector, is decided when the
// kernel runs. The branch costs next to nothing, and one kernel then serves every layout.

#include "lib/address.cl"

// FOR_LANES takes every lane, and FOR_EACH the first `count`. FOR_LANE_PAIRS is a tree in which `lane`
// takes in `lane + reach`, until lane 0 has taken in all.
#if CPU_SHAPED
// Left as a loop for the vectoriser, which would not get to see it once it was unrolled.
#define FOR_LANES \
    _Pragma("clang loop unroll(disable) vectorize(assume_safety)") for (int lane = 0; lane < LANES; lane++)
#define IS_DENSE(address, stride, count) ((stride) == 1 && (count) == LANES)
#define LOAD_DENSE(d, lanes, memory, address) { FOR_LANES lanes[lane] = (memory)[(address) + lane]; }
#define STORE_DENSE(d, lanes, memory, address) { FOR_LANES (memory)[(address) + lane] = lanes[lane]; }
#define FOR_EACH(count) _Pragma("clang loop unroll(disable) vectorize(disable)") for (int lane = 0; lane < (count); lane++)
#define FOR_LANE_PAIRS \
    _Pragma("clang loop unroll(disable)") for (int reach = LANES / 2; reach > 0; reach /= 2) FOR_EACH(reach)
#else
#define FOR_LANES UNROLL for (int lane = 0; lane < LANES; lane++)
#define VECTOR(d) JOIN(STORED(d), LANES)
#define IS_DENSE(address, stride, count) \
    ((stride) == 1 && (count) == LANES && ((address) & (LANES - 1)) == 0)
#define LOAD_DENSE(d, lanes, memory, address) { \
    union { VECTOR(d) whole; STORED(d) part[LANES]; } dense; \
    dense.whole = *(__global const VECTOR(d) *)((memory) + (address)); \
    FOR_LANES lanes[lane] = dense.part[lane]; \
}
#define STORE_DENSE(d, lanes, memory, address) { \
    union { VECTOR(d) whole; STORED(d) part[LANES]; } dense; \
    FOR_LANES dense.part[lane] = lanes[lane]; \
    *(__global VECTOR(d) *)((memory) + (address)) = dense.whole; \
}
#define FOR_EACH(count) FOR_LANES if (lane < (count))
#define FOR_LANE_PAIRS \
    UNROLL for (int reach = LANES / 2; reach > 0; reach /= 2) UNROLL for (int lane = 0; lane < reach; lane++)
#endif

// `memory` is the start of a buffer, never a pointer into one: alignment is judged by the address.
// Fills `lanes`, an array of STORED(d). The lanes from `count` on hold no element of the run.
#define LOAD_RUN(d, lanes, memory, address, stride, count) { \
    const index_t start = (address); \
    if (IS_DENSE(start, stride, count)) { \
        LOAD_DENSE(d, lanes, memory, start) \
    } else { \
        const STORED(d) first = (memory)[start]; \
        FOR_LANES lanes[lane] = first; \
        if ((stride) != 0) FOR_EACH(count) lanes[lane] = (memory)[start + lane * (stride)]; \
    } \
}

#define STORE_RUN(d, lanes, memory, address, stride, count) { \
    const index_t start = (address); \
    if (IS_DENSE(start, stride, count)) { \
        STORE_DENSE(d, lanes, memory, start) \
    } else { \
        FOR_EACH(count) (memory)[start + lane * (stride)] = lanes[lane]; \
    } \
}
