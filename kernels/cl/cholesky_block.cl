// The Cholesky factor of a square of at most PANEL lines, in place. A work-group takes one square. For
// CPUs, and GPUs whose work-groups are too small for cholesky_panel.cl.
//
// A step finishes one column from those before it. Each work-item works the pivot out for itself, so
// one barrier serves the step.
//
// From the prelude: what lib/dense.cl needs.

#include "lib/dense.cl"

typedef struct { int size; layout_t blocks; } args_t;

KERNEL cholesky_block(const args_t args, __global real_t *blocks) {
    const int size = args.size;
    __local square_t square;
    const matrix_t block = column_major_in(blocks, args.blocks, get_group_id(0));
    load_square(square, block, size);
    SYNC_ALL();

    for (int step = 0; step < size; step++) {
        FOR_SHARED(row, step, size) {
            real_t pivot = square[step][step], value = square[row][step];
            _Pragma("unroll 4") for (int k = 0; k < step; k++) {
                pivot = less_product(pivot, square[step][k], square[step][k]);
                value = less_product(value, square[row][k], square[step][k]);
            }
            const real_t root = sqrt(pivot), share = value / root;
            *at(block, row, step) = row == step ? root : share;
            if (row > step) square[row][step] = share;
        }
        SYNC();
    }
}
