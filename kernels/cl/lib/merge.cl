// Stable merging by the merge path: any stretch of the merge of two sorted lists can be found by a
// binary search, so work-items share a merge evenly whatever the data.
//
// Elements are sorted as keys: unsigned numbers in the order that is wanted. From the prelude:
// KEY_BITS, 32 or 64, and ITEMS, the elements that a work-item handles at a time.

#include "lib/address.cl"

#if KEY_BITS == 64
typedef ulong sort_key;
#else
typedef uint sort_key;
#endif

#define FOR_ITEMS UNROLL for (int i = 0; i < ITEMS; i++)

// Declares `taken`: how many of the first `done` elements of the merge come from the left list.
// KEY(i) is the key at `i`, and the lists are `left_size` long from `left`, `right_size` from `right`.
#define FIND_SPLIT(taken, KEY, left, left_size, right, right_size, done) \
    index_t taken = (done) > (right_size) ? (done) - (right_size) : 0; \
    for (index_t high = LESSER(done, left_size); taken < high;) { \
        const index_t middle = taken + (high - taken) / 2; \
        if (KEY((left) + middle) <= KEY((right) + (done) - 1 - middle)) taken = middle + 1; \
        else high = middle; \
    }

// A word is skipped after every 32, so that work-items ITEMS apart meet in no bank of local memory.
#define SKEWED(i) ((i) + (i) / 32)
#define DECLARE_TILE \
    __local sort_key tile_keys[SKEWED(GROUP * ITEMS) + 2]; \
    __local int tile_positions[SKEWED(GROUP * ITEMS) + 2];
#define TILE_KEY(i) tile_keys[SKEWED(i)]

// Fills `keys` and `positions` with the ITEMS elements from `done` on of the merge of the tile's
// elements from `left` up to `right` with those from `right` up to `end`.
INLINE void merge_items(sort_key *keys, int *positions, __local const sort_key *tile_keys,
                        __local const int *tile_positions, int left, int right, int end, int done) {
    FIND_SPLIT(taken, TILE_KEY, left, right - left, right, end - right, done)
    int a = left + taken, b = right + done - taken;
    sort_key a_key = TILE_KEY(a), b_key = TILE_KEY(b);
    FOR_ITEMS {
        const int from_left = b >= end || (a < right && a_key <= b_key);
        const int source = LESSER(from_left ? a : b, end);
        keys[i] = from_left ? a_key : b_key;
        positions[i] = tile_positions[SKEWED(source)];
        const sort_key next = TILE_KEY(source + 1);
        a_key = from_left ? next : a_key;
        b_key = from_left ? b_key : next;
        a += from_left;
        b += !from_left;
    }
}

// Puts each work-item's elements in the tile, once everyone has finished reading it.
#define SHARE_ITEMS() { \
    SYNC(); \
    FOR_ITEMS { \
        TILE_KEY(ITEM * ITEMS + i) = keys[i]; \
        tile_positions[SKEWED(ITEM * ITEMS + i)] = positions[i]; \
    } \
    SYNC(); \
}

// The stretch of a merge pass that one job writes. Each row is `length` long and holds sorted lists
// of `width`, which merge in pairs; a job writes `span` elements, which divides twice the width.
typedef struct { index_t left, left_size, right, right_size, done, count; } stretch_t;

INLINE stretch_t stretch_of(position_t job, index_t length, index_t width, index_t span) {
    const position_t per_row = (length + span - 1) / span;
    const index_t row = job / per_row * length, first = job % per_row * span;
    const index_t pair = first - (position_t)first % (2 * (position_t)width);
    const index_t left_size = LESSER(width, length - pair);
    const stretch_t stretch = {row + pair, left_size, row + pair + left_size,
                               LESSER(width, length - pair - left_size), first - pair,
                               LESSER(span, length - first)};
    return stretch;
}
