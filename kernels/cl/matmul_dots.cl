// A matrix product in which tiles would not pay: few rows, or many tiny matrices. Memory bounds it.
//
// A team computes one dot product, with runs along the depth; or, if ACROSS, a run of LANES
// neighbouring ones. `shape` counts the teams, which take `span` of the depth each.
//
// From the prelude: ACROSS; DENSE, whether every run of `rhs` (and of `lhs`, along the depth) is whole
// and dense, so that the loop has no branch and its loads overlap; and what lib/product.cl needs.

#include "lib/product.cl"
#include "lib/team.cl"

#if DENSE
#define LOAD_FACTOR(d, lanes, memory, address, stride, count) LOAD_DENSE(d, lanes, memory, address)
#else
#define LOAD_FACTOR LOAD_RUN
#endif

KERNEL matmul_dots(const shape_t shape, const index_t columns, const index_t depth, const index_t span,
                   const index_t jobs, const team_t team, FACTOR_PARAMETERS FUSED_PARAMETERS) {
    const position_t job = job_of(team);
    place_t place = place_at(job, shape);
    place.along[COLUMN] *= ACROSS ? LANES : 1;
    const int count = ACROSS ? LESSER(columns - place.along[COLUMN], LANES) : 1;
    const index_t lhs_start = address_of(place, lhs_layout), rhs_start = address_of(place, rhs_layout);
    const int end = job < jobs ? LESSER(depth - place.along[PART] * span, span) : 0;

    sum_t sums[LANES];
    FOR_LANES sums[lane] = 0;
    const int advance = ACROSS ? 1 : LANES;
    int k = member_of(team) * advance;
    FOR_STEPS_OF(team, k, advance, end) {
        STORED(RHS) right[LANES];
#if ACROSS
        const sum_t left = UNPACK(LHS, lhs[lhs_start + k * lhs_step]);
        LOAD_FACTOR(RHS, right, rhs, rhs_start + k * rhs_step, rhs_layout.stride[COLUMN], count)
        FOR_LANES sums[lane] = MULTIPLY_ADD(left, UNPACK(RHS, right[lane]), sums[lane]);
#else
        const int terms = DENSE ? LANES : LESSER(end - k, LANES);
        STORED(LHS) left[LANES];
        LOAD_FACTOR(LHS, left, lhs, lhs_start + k * lhs_step, lhs_step, terms)
        LOAD_FACTOR(RHS, right, rhs, rhs_start + k * rhs_step, rhs_step, terms)
        FOR_LANES {
            const sum_t more = MULTIPLY_ADD(UNPACK(LHS, left[lane]), UNPACK(RHS, right[lane]), sums[lane]);
            sums[lane] = lane < terms ? more : sums[lane];
        }
#endif
    }

    if (!ACROSS) FOR_LANE_PAIRS sums[lane] = OF(add, SUM)(sums[lane], sums[lane + reach]);
#if GROUP > 1
#define FOR_RESULTS UNROLL for (int lane = 0; lane < (ACROSS ? LANES : 1); lane++)
    __local sum_t shared[ACROSS ? LANES : 1][GROUP];
    FOR_RESULTS shared[lane][ITEM] = sums[lane];
    MERGE_TEAM(team, FOR_RESULTS shared[lane][ITEM] = sums[lane] = OF(add, SUM)(sums[lane], shared[lane][partner]))
#endif
    if (job < jobs && member_of(team) == 0) MAP_RUN()
}
