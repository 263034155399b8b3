// What the kernels of factorisations share.
//
// From the prelude: DTYPE; PANEL, the most columns of a panel. A batch of matrices is a pointer and a
// layout over `[batch, rows, columns]`.

typedef VALUE(DTYPE) real_t;
typedef struct { __global real_t *corner; index_t down, across; } matrix_t;

#define smallest_normal_f32 FLT_MIN
#define smallest_normal_f64 DBL_MIN

INLINE matrix_t matrix_in(__global real_t *memory, layout_t layout, index_t number) {
    const matrix_t matrix = {memory + (layout.offset + number * layout.stride[2]), layout.stride[1], layout.stride[0]};
    return matrix;
}

// The same for a matrix whose columns are known to be dense.
INLINE matrix_t column_major_in(__global real_t *memory, layout_t layout, index_t number) {
    layout.stride[1] = 1;
    return matrix_in(memory, layout, number);
}

INLINE __global real_t *at(matrix_t matrix, index_t row, index_t column) {
    return matrix.corner + (row * matrix.down + column * matrix.across);
}

// Every kernel takes an element's products off in this way and in order, so that a row which repeats
// an earlier one cancels exactly.
INLINE real_t less_product(real_t value, real_t a, real_t b) { return OF(multiply_add, DTYPE)(-a, b, value); }

#if GROUP > 1
#define SYNC_ALL() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#else
#define SYNC_ALL()
#endif

// Shares `from..to` among the work-group.
#define FOR_SHARED(index, from, to) for (int index = (from) + ITEM; index < (to); index += GROUP)

// A square of PANEL lines in local memory. The padding spreads a column over the banks.
typedef real_t square_t[PANEL][PANEL + 1];

// Loads the first `size` rows and columns. The last of each is repeated, which spares the loads a branch.
INLINE void load_square(__local real_t (*square)[PANEL + 1], const matrix_t matrix, const int size) {
    _Pragma("unroll 16") for (int done = 0; done < PANEL * PANEL; done += GROUP) {
        const int row = (done + ITEM) % PANEL, column = (done + ITEM) / PANEL;
        square[row][column] = *at(matrix, LESSER(row, size - 1), LESSER(column, size - 1));
    }
    SYNC();
}
