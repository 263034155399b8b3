// The partial results of a reduction, one in each lane.
//
// From the prelude: what lib/fold.cl needs; OUTPUT, a dtype; LOCATES, whether the result is the position of the largest or
// smallest value.

#include "lib/fold.cl"

// What each lane has gathered. A position stays 0 until some value beats the identity: if none does,
// the first one wins.
typedef struct { value_t values[LANES]; int positions[LANES]; } partials_t;

INLINE void clear(partials_t *partials) {
    FOR_LANES(lane) {
        partials->values[lane] = identity();
        partials->positions[lane] = 0;
    }
}

INLINE int beats(value_t a, value_t b) { return !(FOLD == FOLD_MAX ? a <= b : a >= b) & !OF(is_nan, DTYPE)(b); }

// Takes in a value that stands after all those so far.
INLINE void extend(partials_t *partials, int lane, value_t value, int position) {
    const value_t own = partials->values[lane];
    const int wins = beats(value, own);
    partials->values[lane] = !LOCATES ? combine(own, value) : wins ? value : own;
    // By arithmetic, since a choice would become a masked store, which CPUs do slowly.
    if (LOCATES) partials->positions[lane] = max(partials->positions[lane], position & -wins);
}

// Takes in a value that stands anywhere.
INLINE void merge(partials_t *partials, int lane, value_t value, int position) {
    const value_t own = partials->values[lane];
    const int own_position = partials->positions[lane];
    const int wins = beats(value, own) | (!beats(own, value) & (position < own_position));
    partials->values[lane] = !LOCATES ? combine(own, value) : wins ? value : own;
    if (LOCATES) partials->positions[lane] = wins ? position : own_position;
}

// The output; and for a reduction that is split, `[splits, outputs]` for another pass to reduce.
typedef struct { __global STORED(OUTPUT) *output; __global value_t *values; __global int *positions; } results_t;

// Stores a lane as the output `number`; or if the reduction `is_split`, so far into its split's results.
INLINE void store_lane(const partials_t *partials, int lane, results_t results, int is_split, index_t split_start, index_t number) {
    if (is_split) {
        results.values[split_start + number] = partials->values[lane];
        if (LOCATES) results.positions[split_start + number] = partials->positions[lane];
    } else {
#if LOCATES
        results.output[number] = partials->positions[lane];
#else
        results.output[number] = PACK(OUTPUT, partials->values[lane]);
#endif
    }
}
