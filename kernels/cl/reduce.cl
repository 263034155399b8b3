// One pass of a reduction of a fused expression.
//
// The axes of `shape` are the reduced ones, then the kept ones from `first_kept` on. Runs lie along
// the innermost reduced axis, and their lanes are combined at the end; or, if `across`, along the
// innermost kept axis, and each lane is another output. That axis is `length` elements long, and
// `shape` counts its runs.
//
// A team reduces `span` of the `steps` runs that lead to one run of outputs. If that takes several
// teams, each stores its part in `[parts, outputs]`, for another pass to reduce.
//
// From the prelude: what lib/fused.cl and lib/fold.cl need; OUTPUT, a dtype; LOCATES, whether the
// result is the position of the largest or smallest value; RESUMES, whether input 0 holds an earlier
// pass's values, and `earlier` their positions. If DENSE, there is one reduced axis, `across` is
// ACROSS, and every run is whole and dense, so the loop has no branch and its loads overlap.

#define RUN_STRIDE(layout) stride_along(layout, run_axis)
#include "lib/fused.cl"
#include "lib/fold.cl"
#include "lib/team.cl"

#if DENSE
#undef MEMORY_RUN
#define MEMORY_RUN(d, lanes, memory, address, stride, count) LOAD_DENSE(d, lanes, memory, address)
#endif

// EXTEND takes in a value that stands after all those so far, and MERGE one that stands anywhere.
// A position stays 0 until some value beats the identity: if none does, the first one wins.
#if LOCATES
#define FALLS_SHORT(a, b) (IDENTITY == OF(lowest, DTYPE) ? (a) <= (b) : (a) >= (b))
#define BEATS(a, b) (!FALLS_SHORT(a, b) & !OF(is_nan, DTYPE)(b))
// The position is taken by arithmetic. A choice would become a masked store, which CPUs do slowly.
#define EXTEND(value, at, next, next_at) { \
    const int wins = BEATS(next, value); \
    value = wins ? (next) : (value); \
    at = max_i32(at, (next_at) & -wins); \
}
#define MERGE(value, at, next, next_at) { \
    const value_t own = (value), other = (next); \
    const int own_at = (at), other_at = (next_at); \
    const int wins = BEATS(other, own) | (!BEATS(own, other) & (other_at < own_at)); \
    value = wins ? other : own; \
    at = wins ? other_at : own_at; \
}
#else
#define EXTEND(value, at, next, next_at) { value = COMBINE(value, next); }
#define MERGE EXTEND
#endif

KERNEL reduce(const shape_t shape, int first_kept, int across, const index_t length,
              const index_t steps, const index_t span, const index_t parts, const index_t jobs,
              const index_t outputs, const team_t team, __global STORED(OUTPUT) *output,
              __global value_t *partial_values, __global int *partial_positions,
              __global const int *earlier FUSED_PARAMETERS) {
#if DENSE
    first_kept = 1;
    across = ACROSS;
#endif
    const position_t job = job_of(team), target = job % jobs, part = job / jobs;
    const int run_axis = across ? first_kept : 0;
    const index_t runs_per_line = (length + LANES - 1) / LANES;
    const place_t kept = place_among(target, shape, first_kept, shape.rank);

    value_t values[LANES];
    int positions[LANES];
    FOR_LANES {
        values[lane] = IDENTITY;
        positions[lane] = 0;
    }
    const index_t end = part < parts ? LESSER(steps, (index_t)(part + 1) * span) : 0;
    index_t step = part * span + member_of(team);
    FOR_STEPS_OF(team, step, 1, end) {
        place_t place = place_among(step, shape, 0, first_kept);
        index_t begins = 0;
        FOR_AXES {
            place.along[axis] += kept.along[axis];
            if (axis == run_axis) begins = place.along[axis] *= LANES;
        }
        const int count = DENSE ? LANES : LESSER(length - begins, LANES);
        INPUTS(LOAD_INPUT)
#if RESUMES
        int found[LANES];
        LOAD_RUN(i32, found, earlier, address_of(place, input_layout_0), RUN_STRIDE(input_layout_0), count)
#define FOUND found[lane]
#else
        const index_t line = first_kept == 1 ? 0 : step / runs_per_line;
        const int first_found = across ? step : line * length + begins, apart = !across;
#define FOUND (first_found + lane * apart)
#endif
        FOR_LANES {
            EXPRESSION
            const value_t next = lane < count ? result_0 : IDENTITY;
            const int next_at = FOUND;
            EXTEND(values[lane], positions[lane], next, next_at)
        }
    }

    if (!across) FOR_LANE_PAIRS MERGE(values[lane], positions[lane], values[lane + reach], positions[lane + reach])
#if GROUP > 1
    __local value_t team_values[LANES][GROUP];
    __local int team_positions[LOCATES ? LANES : 1][GROUP];
#define FOR_RESULTS FOR_LANES if (across || lane == 0)
#define SHARE() { \
    team_values[lane][ITEM] = values[lane]; \
    if (LOCATES) team_positions[lane * LOCATES][ITEM] = positions[lane]; \
}
    FOR_RESULTS SHARE()
    MERGE_TEAM(team, FOR_RESULTS {
        MERGE(values[lane], positions[lane], team_values[lane][partner], team_positions[lane][partner])
        SHARE()
    })
#endif

    if (part >= parts || member_of(team) != 0) return;
    const index_t column = across ? target % runs_per_line * LANES : 0;
    const index_t first = across ? target / runs_per_line * length + column : target;
    FOR_EACH(across ? LESSER(length - column, LANES) : 1) {
        if (parts > 1) {
            partial_values[part * outputs + first + lane] = values[lane];
            if (LOCATES) partial_positions[part * outputs + first + lane] = positions[lane];
        } else {
#if LOCATES
            output[first + lane] = positions[lane];
#else
            output[first + lane] = PACK(OUTPUT, values[lane]);
#endif
        }
    }
}
