// What radix_scatter.cl does, on a CPU and with the same arguments: a counting sort, in which one work-item moves the
// elements of a tile one after another.
//
// If WHOLE_ROWS, it counts the digits itself, and makes all passes up to the bit `end`. The two pairs of buffers take
// turns, and the first pass writes the new ones.

#include "lib/radix.cl"

typedef struct { pass_t pass; int restores; } args_t;

// Finds where in its row the tile's first element of each digit goes.
INLINE void find_targets(int targets[DIGITS], pass_t pass, tile_t tile, __global const STORED(DTYPE) *input,
                         __global const sort_key *old_keys, __global const int *running_counts) {
    if (WHOLE_ROWS) count_digits(targets, pass, tile, input, old_keys);
    for (int digit = 0, smaller = 0; digit < DIGITS; digit++) {
        __global const int *running = running_counts + count_address(pass, tile, digit);
        const int all = WHOLE_ROWS ? targets[digit] : running[pass.tiles - 1 - tile.number];
        targets[digit] = smaller + (!WHOLE_ROWS && tile.number > 0 ? running[-1] : 0);
        smaller += all;
    }
}

KERNEL radix_serial(const args_t args, __global const STORED(DTYPE) *input, __global sort_key *old_keys,
                    __global int *old_positions, __global const int *running_counts, __global sort_key *new_keys,
                    __global int *new_positions, __global STORED(DTYPE) *values) {
    const tile_t tile = own_tile(args.pass);
    for (pass_t pass = args.pass; pass.shift < pass.end; pass.shift += DIGIT_BITS) {
        int targets[DIGITS];
        find_targets(targets, pass, tile, input, old_keys, running_counts);
        const int restores = !BOUNDED && args.restores && pass.shift + DIGIT_BITS >= pass.end;
        for (int i = 0; i < tile.count; i++) {
            const sort_key key = tile_key(pass, tile, i, input, old_keys), ascending = directed(pass.rows, key);
            const index_t position = pass.shift == 0 ? tile.first + i : old_positions[tile.row_start + tile.first + i];
            const index_t target = tile.row_start + targets[digit_of(pass, key)]++;
            new_positions[target] = position;
            if (!restores) new_keys[target] = key;
            else if (is_shared(ascending)) values[target] = input[tile.address + position * pass.rows.layout.stride[0]];
            else values[target] = element_of(ascending);
        }
        __global sort_key *const spare_keys = old_keys;
        __global int *const spare_positions = old_positions;
        old_keys = new_keys, old_positions = new_positions;
        new_keys = spare_keys, new_positions = spare_positions;
    }
}
