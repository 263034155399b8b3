// Forward substitution in registers. Before it: lib/dense.cl.

// Solves for the right-hand side `x` by the first `size` lines of `square`, into that `column` of `side`.
INLINE void substitute(real_t x[PANEL], __local real_t (*square)[PANEL + 1], int size, int unit, matrix_t side, index_t column) {
    UNROLL_FOR(step, PANEL) if (step < size) {
        if (!unit) x[step] /= square[step][step];
        *at(side, step, column) = x[step];
        UNROLL_FOR(row, PANEL) if (row > step) x[row] = less_product(x[row], square[row][step], x[step]);
    }
}
