// What the kernels of a matrix product share.
//
// The axes of a product are its columns, its rows, the parts that its depth is split into, and then
// its batch axes. Each factor has a layout over those, and a stride along the depth. Where there are
// several parts, the kernel stores bare sums, which sum_parts.cl adds up and takes through the epilogue.
//
// From the prelude: LHS and RHS, the factors' dtypes; SUM, the dtype that they are computed in; and
// what lib/fused.cl needs for the epilogue, which finds the product in `sums[lane]`.

#include "lib/fused.cl"

#define COLUMN 0
#define ROW 1
#define PART 2

typedef VALUE(SUM) sum_t;

#define PRODUCT sums[lane]
#define MULTIPLY_ADD OF(multiply_add, SUM)

#define FACTOR_PARAMETERS \
    __global const STORED(LHS) *restrict lhs, const layout_t lhs_layout, const index_t lhs_step, \
    __global const STORED(RHS) *restrict rhs, const layout_t rhs_layout, const index_t rhs_step
