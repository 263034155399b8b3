// A trailing update in a launch of its own. For GPUs.
//
// From the prelude: what lib/dense.cl needs.

#include "lib/dense.cl"
#include "lib/trailing_update.cl"

typedef update_t args_t;

KERNEL subtract_product(const args_t args, __global real_t *lefts, __global real_t *rights, __global real_t *targets) {
    __local k_tiles_t tiles;
    update_tile(args, get_group_id(0), lefts, rights, targets, &tiles);
}
