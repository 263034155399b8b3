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
