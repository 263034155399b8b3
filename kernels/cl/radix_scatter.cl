// Moves each tile's keys and positions to their places after one pass of a radix sort. See lib/radix.cl.
//
// The tile is first sorted in local memory, four bits at a time, so that the elements of each digit go out side by side.
// Each work-item counts the nibbles of ITEMS neighbours in counters of its own, and one prefix sum over all counters
// gives the ranks. That is stable, and needs neither atomics nor sub-groups.
//
// `running_counts` is the inclusive scan along the tiles of what radix_counts.cl found. If the pass `restores`, it stores
// elements in `values` instead of keys. From the prelude: WHOLE_ROWS, whether each row is one tile. One pass then takes
// any number of bits, and needs no counts.

#include "lib/radix.cl"

typedef struct { pass_t pass; int restores; } args_t;

// A word holds two counters of 16 bits, those of the nibbles `n` and `n + 8`. A ninth word stays 0: with an odd number,
// work-items that each sum a stretch of words meet in no bank.
#define COUNTER_WORDS 9

// `words` holds the tile's keys and then its positions, by PADDED index. While those are in registers, it holds the
// counters, as `[COUNTER_WORDS, GROUP]`.
typedef struct { uint words[2 * PADDED(TILE)], sums[2 * GROUP], total; } shared_t;

#define KEY_WORD(at) PADDED(at)
#define POSITION_WORD(at) (PADDED(TILE) + PADDED(at))

// The sum of the `value`s of the work-items before this one. A barrier must stand between two calls.
INLINE uint exclusive_sum(uint value, __local shared_t *shared) {
    uint sum = value;
    // The two halves of `sums` take turns, so one barrier serves each round.
    UNROLL for (int reach = 1, side = 0; reach < GROUP; reach *= 4, side ^= GROUP) {
        shared->sums[side + ITEM] = sum;
        SYNC();
        UNROLL for (int back = reach; back < 4 * reach; back += reach) sum += ITEM >= back ? shared->sums[side + ITEM - back] : 0;
    }
    return sum - value;
}

// Turns each counter into the sum of those before it. The upper halves still lack the `total` of the lower ones.
INLINE void scan_counters(__local shared_t *shared) {
    __local uint *stretch = shared->words + ITEM * COUNTER_WORDS;
    uint counts[COUNTER_WORDS], sum = 0;
    UNROLL_FOR(word, COUNTER_WORDS) sum += counts[word] = stretch[word];
    sum = exclusive_sum(sum, shared);
    UNROLL_FOR(word, COUNTER_WORDS) {
        stretch[word] = sum;
        sum += counts[word];
    }
    if (ITEM == GROUP - 1) shared->total = sum;
}

INLINE int counter_word(sort_key key, int shift) { return (key >> shift & 7) * GROUP + ITEM; }
INLINE int counter_shift(sort_key key, int shift) { return (key >> shift & 8) * 2; }

// Sorts the tile by the four bits from `shift` on.
INLINE void sort_by_nibble(__local shared_t *shared, int shift) {
    items_t items;
    UNROLL_FOR(i, ITEMS) {
        items.keys[i] = shared->words[KEY_WORD(ITEM * ITEMS + i)];
        items.positions[i] = shared->words[POSITION_WORD(ITEM * ITEMS + i)];
    }
    SYNC();
    uint ranks[ITEMS];
    UNROLL_FOR(word, COUNTER_WORDS) shared->words[word * GROUP + ITEM] = 0;
    UNROLL_FOR(i, ITEMS) {
        const int word = counter_word(items.keys[i], shift);
        ranks[i] = shared->words[word];
        shared->words[word] = ranks[i] + (1u << counter_shift(items.keys[i], shift));
    }
    SYNC();
    scan_counters(shared);
    SYNC();
    const uint lower_halves = shared->total << 16;
    UNROLL_FOR(i, ITEMS) {
        const uint both = ranks[i] + shared->words[counter_word(items.keys[i], shift)] + lower_halves;
        ranks[i] = both >> counter_shift(items.keys[i], shift) & 0xFFFF;
    }
    SYNC();
    UNROLL_FOR(i, ITEMS) {
        shared->words[KEY_WORD(ranks[i])] = items.keys[i];
        shared->words[POSITION_WORD(ranks[i])] = items.positions[i];
    }
    SYNC();
}

#define OWN_DIGITS (DIGITS / GROUP)

// Finds how far each digit's elements move, from their places in the sorted tile to those in the row: by the smaller
// digits of all other tiles, and by the equal ones of earlier tiles.
INLINE void find_offsets(__local int *offsets, pass_t pass, tile_t tile, __global const int *running_counts,
                         __local shared_t *shared) {
    int own[OWN_DIGITS], elsewhere = 0;
    UNROLL_FOR(i, OWN_DIGITS) {
        __global const int *running = running_counts + count_address(pass, tile, ITEM * OWN_DIGITS + i);
        const int earlier = tile.number > 0 ? running[-1] : 0;
        own[i] = elsewhere + earlier;
        elsewhere += earlier + running[pass.tiles - 1 - tile.number] - running[0];
    }
    const int before = exclusive_sum(elsewhere, shared);
    UNROLL_FOR(i, OWN_DIGITS) offsets[ITEM * OWN_DIGITS + i] = before + own[i];
}

KERNEL radix_scatter(const args_t args, __global const STORED(DTYPE) *input, __global const sort_key *old_keys,
                     __global const int *old_positions, __global const int *running_counts, __global sort_key *new_keys,
                     __global int *new_positions, __global STORED(DTYPE) *values) {
    __local shared_t shared;
    __local int offsets[WHOLE_ROWS ? 1 : DIGITS];
    const pass_t pass = args.pass;
    const tile_t tile = own_tile(pass);

    items_t items;
    load_keys(items.keys, pass, tile, input, old_keys);
    UNROLL_FOR(i, ITEMS) items.positions[i] = tile.first + LESSER(i * GROUP + ITEM, tile.count - 1);
#if !WHOLE_ROWS
    if (pass.shift > 0) UNROLL_FOR(i, ITEMS) items.positions[i] = old_positions[tile.row_start + items.positions[i]];
    find_offsets(offsets, pass, tile, running_counts, &shared);
#endif
    UNROLL_FOR(i, ITEMS) {
        shared.words[KEY_WORD(i * GROUP + ITEM)] = items.keys[i];
        shared.words[POSITION_WORD(i * GROUP + ITEM)] = items.positions[i];
    }
    SYNC();
    int shift = pass.shift;
    do sort_by_nibble(&shared, shift);
    while ((shift += 4) < pass.end);

    UNROLL_FOR(i, ITEMS) {
        const int at = i * GROUP + ITEM;
        if (at >= tile.count) continue;
        const sort_key key = shared.words[KEY_WORD(at)], ascending = directed(pass.rows, key);
        const index_t position = shared.words[POSITION_WORD(at)];
        const index_t target = tile.row_start + at + (WHOLE_ROWS ? 0 : offsets[digit_of(pass, key)]);
        new_positions[target] = position;
        if (BOUNDED || !args.restores) new_keys[target] = key;
        else if (is_shared(ascending)) values[target] = input[tile.address + position * pass.rows.layout.stride[0]];
        else values[target] = element_of(ascending);
    }
}
