// Finds where values would stand in sorted rows. Work-items map to vectors of values as in map.cl.
//
// The first guess interpolates between a row's ends, which finds values among evenly spaced edges in two probes. If that
// misses for any lane, all lanes bisect side by side, so that their loads are in flight together.
//
// From the prelude: what lib/sort_key.cl needs; STEPS; OUTPUT, which is i32; RIGHT, whether a value stands after its equals.

#include "lib/sort_key.cl"

typedef struct { grid_t grid; layout_t sorted, values, output; index_t length; } args_t;

typedef struct { __global const STORED(DTYPE) *first; index_t stride, length; } row_t;

INLINE float real_of(STORED(DTYPE) element) { return UNPACK(DTYPE, element); }

// Whether the element at `position` stands before a value with this `key`.
INLINE int precedes(row_t row, index_t position, sort_key key) {
    const sort_key met = key_of(row.first[position * row.stride]);
    return RIGHT ? met <= key : met < key;
}

INLINE int is_answer(row_t row, index_t position, sort_key key) {
    const int follows = (position == 0) | precedes(row, position - (position > 0), key);
    return follows & ((position == row.length) | !precedes(row, position - (position == row.length), key));
}

INLINE void bisect(int *found, row_t row, const sort_key *keys) {
    FOR_LANES(lane) found[lane] = 0;
    // Each answer is from `found` to `left` past that.
    for (index_t left = row.length; left > 0; left /= 2) {
        FOR_LANES(lane) found[lane] += precedes(row, found[lane] + left / 2, keys[lane]) ? left - left / 2 : 0;
    }
}

KERNEL search_sorted(const args_t args, __global const STORED(DTYPE) *restrict sorted,
                     __global const STORED(DTYPE) *restrict values, __global int *restrict output) {
    FOR_GRID(number, args.grid, get_global_id(0)) {
        const vector_t vector = grid_vector(args.grid, number);
        STORED(DTYPE) wanted[LANES];
        TYPED(load, DTYPE)(wanted, values, args.values, vector);
        const row_t row = {sorted + args.sorted.offset + vector.coords.along[1] * args.sorted.stride[1],
                           args.sorted.stride[0], args.length};
        const float low = real_of(row.first[0]), high = real_of(row.first[(row.length - 1) * row.stride]);
        const float slope = (row.length - 1) / (high - low);

        sort_key keys[LANES];
        int found[LANES], is_done = 1;
        FOR_LANES(lane) {
            const float guess = (real_of(wanted[lane]) - low) * slope + 1;
            keys[lane] = key_of(wanted[lane]);
            found[lane] = guess < 0 ? 0 : guess < row.length ? (index_t)guess : row.length;
            is_done &= is_answer(row, found[lane], keys[lane]);
        }
        if (!is_done) bisect(found, row, keys);
        store_i32(found, output, args.output, vector);
    }
}
