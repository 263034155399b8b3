// What the kernels of a matrix product share.
//
// The axes of a product are its columns (N), its rows (M), the splits of K, and then its batch axes.
// With split-K, the kernel stores bare sums, which split_k_sum.cl adds up and takes through the epilogue.
//
// From the prelude: LHS and RHS, the operands' dtypes; SUM, the dtype that they are computed in; and the
// epilogue, as printer/mod.rs describes it.

enum { COLUMN, ROW, SPLIT };

typedef VALUE(SUM) sum_t;

// An operand's layout over the product's axes, and its stride along K.
typedef struct { layout_t layout; index_t k_stride; } matrices_t;

// The length of K, and that of each split but the last.
typedef struct { index_t whole, per_split; } split_k_t;

INLINE int k_of_split(split_k_t k, coords_t coords) {
    return LESSER(k.whole - coords.along[SPLIT] * k.per_split, k.per_split);
}

// Where the work-group's tile of so many rows and columns begins, if `shape` counts those.
INLINE coords_t tile_corner(shape_t shape, int rows, int columns) {
    coords_t corner = unravel(get_group_id(0), shape);
    corner.along[ROW] *= rows;
    corner.along[COLUMN] *= columns;
    return corner;
}
