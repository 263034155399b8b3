// A team's passes over one row of floats, for softmax and normalisation.
//
// From the prelude: DTYPE; IN_REGISTERS, the vectors that each member keeps in registers between passes,
// so that the row is read once. If that is 0, each pass reads it again, from the caches.

#include "lib/team_max_and_sum.cl"

typedef VALUE(DTYPE) value_t;
typedef STORED(DTYPE) element_t;

// They stand apart from the row, since Intel's compiler leaves a struct with such an array in memory.
typedef value_t row_vectors_t[IN_REGISTERS ? IN_REGISTERS : 1][LANES];

// A member's share of a row.
typedef struct {
    __global const element_t *input;
    // The length is 0 for a team that has no row.
    index_t number, start, stride, length;
    team_t team;
    value_t (*vectors)[LANES];
} row_t;

// Where the member's vector number `i` begins, and how many of its lanes hold elements.
INLINE index_t column_of(const row_t *row, int i) { return (i * row->team.size + member_of(row->team)) * LANES; }
INLINE int count_of(const row_t *row, int i) { return LESSER(row->length - column_of(row, i), LANES); }

#if IN_REGISTERS
#define FOR_VECTORS(i, row) UNROLL_FOR(i, IN_REGISTERS) if (count_of(row, i) > 0)
#else
#define FOR_VECTORS(i, row) for (int i = 0; count_of(row, i) > 0; i++)
#endif

// Loads the columns of vector `i` from any line of `memory`.
INLINE void load_columns(value_t *values, const row_t *row, int i, __global const element_t *memory,
                         index_t start, index_t stride) {
    element_t loaded[LANES];
    TYPED(load_strided, DTYPE)(loaded, memory, start + column_of(row, i) * stride, stride, count_of(row, i));
    FOR_LANES(lane) values[lane] = UNPACK(DTYPE, loaded[lane]);
}

INLINE void begin_row(row_t *row, row_vectors_t vectors, __global const element_t *input, layout_t layout,
                      index_t rows, index_t length, team_t team) {
    row->vectors = vectors;
    row->input = input;
    row->number = job_of(team);
    row->start = layout.offset + row->number * layout.stride[1];
    row->stride = layout.stride[0];
    row->length = row->number < rows ? length : 0;
    row->team = team;
    if (IN_REGISTERS) FOR_VECTORS(i, row) load_columns(row->vectors[i], row, i, input, row->start, row->stride);
}

INLINE value_t *values_of(row_t *row, int i) {
    if (!IN_REGISTERS) load_columns(row->vectors[0], row, i, row->input, row->start, row->stride);
    return row->vectors[IN_REGISTERS ? i : 0];
}

typedef enum { MAXIMUM, SUM, SUM_OF_SQUARES, SUM_OF_EXPONENTIALS } statistic_t;

// A statistic of the row's elements less `shift` and then less `correction`. The whole team gets it.
INLINE value_t fold_row(row_t *row, const statistic_t statistic, value_t shift, value_t correction,
                        __local value_t *shared) {
    const value_t identity = statistic == MAXIMUM ? OF(lowest, DTYPE) : 0;
    value_t partials[LANES];
    FOR_LANES(lane) partials[lane] = identity;
    FOR_VECTORS(i, row) {
        const value_t *values = values_of(row, i);
        const int count = count_of(row, i);
        FOR_LANES(lane) {
            const value_t x = values[lane] - shift - correction;
            const value_t any = statistic == SUM_OF_SQUARES ? x * x : statistic == SUM_OF_EXPONENTIALS ? OF(exp, DTYPE)(x) : x;
            const value_t term = lane < count ? any : identity;
            partials[lane] = statistic == MAXIMUM ? OF(max, DTYPE)(partials[lane], term) : partials[lane] + term;
        }
    }
    FOR_LANE_PAIRS(lane, reach) {
        const value_t own = partials[lane], other = partials[lane + reach];
        partials[lane] = statistic == MAXIMUM ? OF(max, DTYPE)(own, other) : own + other;
    }
    const team_t team = {row->team.size, 1};
    return statistic == MAXIMUM ? team_max(partials[0], team, shared) : team_sum(partials[0], team, shared);
}

// Stores vector `i` of the row's results in a contiguous `output`.
INLINE void store_columns(const element_t *results, const row_t *row, int i, __global element_t *output) {
    TYPED(store_strided, DTYPE)(results, output, row->number * row->length + column_of(row, i), 1, count_of(row, i));
}
