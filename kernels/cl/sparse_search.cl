// The scalars of a search, from the `count` shares that there are of each inner product. One work-group
// does it all.
//
// From the prelude: DTYPE.

#include "lib/sparse.cl"

typedef struct { index_t count; } args_t;

KERNEL sparse_search(const args_t args, __global const value_t *restrict shares, __global value_t *restrict scalars) {
    value_t sums[SUMS];
    UNROLL_FOR(which, SUMS) sums[which] = 0;
    // Unrolled, so that the loads of several rounds are in flight together.
    _Pragma("unroll 8") for (index_t share = ITEM; share < args.count; share += GROUP) {
        UNROLL_FOR(which, SUMS) sums[which] += shares[which * args.count + share];
    }
#if GROUP > 1
    __local value_t team_sums[SUMS * GROUP];
    merge_sums(sums, team_sums);
#endif
    if (ITEM != 0) return;
    const value_t length = sums[NU] / sums[MU];
    scalars[0] = length;
    scalars[1] = 1 + (length * sums[GAMMA] - 2 * sums[DELTA]) / sums[MU];
    scalars[2] = sums[SQUARE];
}
