// Counts how often each digit stands in each tile, for one pass of a radix sort. See lib/radix.cl.

#include "lib/radix.cl"

typedef struct { pass_t pass; } args_t;

KERNEL radix_counts(const args_t args, __global const STORED(DTYPE) *restrict input,
                    __global const sort_key *restrict old_keys, __global int *restrict counts) {
    const tile_t tile = own_tile(args.pass);
#if CPU_SHAPED
    int bins[DIGITS];
    count_digits(bins, args.pass, tile, input, old_keys);
#else
    __local int bins[DIGITS];
    sort_key keys[ITEMS];
    load_keys(keys, args.pass, tile, input, old_keys);
    for (int digit = ITEM; digit < DIGITS; digit += GROUP) bins[digit] = 0;
    SYNC();
    UNROLL_FOR(i, ITEMS) {
        if (i * GROUP + ITEM < tile.count) atomic_inc(bins + digit_of(args.pass, keys[i]));
    }
    SYNC();
#endif
    for (int digit = ITEM; digit < DIGITS; digit += GROUP) counts[count_address(args.pass, tile, digit)] = bins[digit];
}
