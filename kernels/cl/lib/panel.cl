// Walking down the columns of a tall panel, or of what is left of a matrix.
//
// From the prelude: ITEM_ROWS, the rows that a work-item takes at a time, so that their loads are in flight
// together; and what lib/dense.cl needs.

#include "lib/dense.cl"

// The rows that a work-item has in hand: those from `first` on, `apart` from each other and below `end`.
typedef struct { index_t first, apart, end; } rows_t;

// Shares the rows `from..end` among `members` work-items, of which this is number `member`.
#define FOR_ROWS(rows, from, end, member, members) \
    for (rows_t rows = {(from) + (member), members, end}; rows.first < (end); rows.first += ITEM_ROWS * (members))

INLINE index_t row_of(rows_t rows, int i) { return rows.first + i * rows.apart; }
INLINE int is_inside(rows_t rows, int i) { return row_of(rows, i) < rows.end; }

// Rows that are not inside repeat the first: behind a branch, each load would wait for the one before.
INLINE index_t safe_row(rows_t rows, int i) { return is_inside(rows, i) ? row_of(rows, i) : rows.first; }

INLINE void load_column(real_t values[ITEM_ROWS], matrix_t panel, rows_t rows, int column) {
    UNROLL_FOR(i, ITEM_ROWS) values[i] = *at(panel, safe_row(rows, i), column);
}

// Divides what is below the diagonal in column `step`. The whole work-group takes part.
INLINE void divide_below(matrix_t panel, index_t height, int step, real_t divisor) {
    FOR_ROWS(rows, step + 1, height, ITEM, GROUP) {
        real_t values[ITEM_ROWS];
        load_column(values, panel, rows, step);
        UNROLL_FOR(i, ITEM_ROWS) if (is_inside(rows, i)) *at(panel, row_of(rows, i), step) = values[i] / divisor;
    }
}
