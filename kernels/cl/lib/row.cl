// A team's passes over one row of floats, for softmax and normalisation.
//
// From the prelude: DTYPE; what lib/run.cl needs; HELD, the runs that each member keeps in registers
// between passes, so that the row is read once. With HELD 0, which suits a CPU's caches, each pass
// reads it again.
//
// The kernel has `input`, `input_layout`, `length`, `rows`, `team` and `output`, and begins with
// BEGIN_ROW.

#include "lib/run.cl"
#include "lib/team.cl"

typedef VALUE(DTYPE) value_t;

#define LOAD_VALUES(values, memory, address, stride) { \
    STORED(DTYPE) loaded[LANES]; \
    LOAD_RUN(DTYPE, loaded, memory, address, stride, count) \
    FOR_LANES values[lane] = UNPACK(DTYPE, loaded[lane]); \
}
#define LOAD_ROW(values) \
    LOAD_VALUES(values, input, row_start + column * input_layout.stride[0], input_layout.stride[0])

#define THIS_RUN \
    const index_t column = (run * team.size + member_of(team)) * LANES; \
    const int count = row < rows ? LESSER(length - column, LANES) : 0;

// FOR_RUNS runs its statements for each run of this member, with its elements in `x`, of which
// `count` are real, from `column` on.
#if HELD
#define FOR_RUNS(statements) \
    UNROLL for (int run = 0; run < HELD; run++) { THIS_RUN value_t *x = held[run]; if (count > 0) { statements } }
#define HOLD_ROW value_t held[HELD][LANES]; FOR_RUNS(LOAD_ROW(x))
#else
#define FOR_RUNS(statements) \
    for (int run = 0;; run++) { THIS_RUN if (count <= 0) break; value_t x[LANES]; LOAD_ROW(x) statements }
#define HOLD_ROW
#endif

#define BEGIN_ROW \
    __local value_t shared[GROUP]; \
    const position_t row = job_of(team); \
    const index_t row_start = input_layout.offset + (index_t)row * input_layout.stride[1]; \
    HOLD_ROW

// Declares `result`, the same for the whole team: `term` of each element, folded by `combine`.
#define FOLD_ROW(result, combine, identity, term) \
    value_t result; \
    { \
        value_t folded[LANES]; \
        FOR_LANES folded[lane] = identity; \
        FOR_RUNS(FOR_LANES { \
            const value_t next = term; \
            folded[lane] = combine(folded[lane], lane < count ? next : identity); \
        }) \
        FOR_LANE_PAIRS folded[lane] = combine(folded[lane], folded[lane + reach]); \
        shared[ITEM] = folded[0]; \
        MERGE_TEAM(team, shared[ITEM] = combine(shared[ITEM], shared[partner])) \
        SYNC(); \
        result = shared[ITEM - member_of(team)]; \
        SYNC(); \
    }

// Within FOR_RUNS, stores `value` of each element.
#define STORE_ROW(value) { \
    STORED(DTYPE) results[LANES]; \
    FOR_LANES results[lane] = PACK(DTYPE, value); \
    STORE_RUN(DTYPE, results, output, (index_t)row * length + column, 1, count) \
}
