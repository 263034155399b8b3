// Stable merging by the merge path: any stretch of the merge of two sorted lists can be found by a
// binary search, so work-items share a merge evenly whatever the data.
//
// From the prelude: what lib/sort_rows.cl needs.

#include "lib/sort_rows.cl"

// The elements of a work-group, by PADDED index.
typedef struct { sort_key keys[PADDED(GROUP * ITEMS) + 2]; int positions[PADDED(GROUP * ITEMS) + 2]; } tile_t;

// Defines a binary search along a diagonal of the merge path: how many of the first `done` elements of the
// merge come from the left list. OpenCL C 1.2 has no pointer that serves both address spaces.
#define DEFINE_SPLIT_SEARCH(name, SPACE, INDEX) \
    INLINE index_t name(SPACE const sort_key *keys, index_t left, index_t left_size, index_t right, \
                        index_t right_size, index_t done) { \
        index_t taken = done > right_size ? done - right_size : 0; \
        for (index_t high = LESSER(done, left_size); taken < high;) { \
            const index_t middle = taken + (high - taken) / 2; \
            if (keys[INDEX(left + middle)] <= keys[INDEX(right + done - 1 - middle)]) taken = middle + 1; \
            else high = middle; \
        } \
        return taken; \
    }
DEFINE_SPLIT_SEARCH(split_in_tile, __local, PADDED)
DEFINE_SPLIT_SEARCH(split_in_memory, __global, (index_t))

// Fills `items` with the elements from `done` on of the merge of the tile's elements from `left` up to
// `right` with those from `right` up to `end`.
INLINE void merge_items(items_t *items, __local const tile_t *tile, int left, int right, int end, int done) {
    const int taken = split_in_tile(tile->keys, left, right - left, right, end - right, done);
    int a = left + taken, b = right + done - taken;
    sort_key a_key = tile->keys[PADDED(a)], b_key = tile->keys[PADDED(b)];
    UNROLL_FOR(i, ITEMS) {
        const int from_left = b >= end || (a < right && a_key <= b_key);
        const int source = LESSER(from_left ? a : b, end);
        items->keys[i] = from_left ? a_key : b_key;
        items->positions[i] = tile->positions[PADDED(source)];
        const sort_key next = tile->keys[PADDED(source + 1)];
        a_key = from_left ? next : a_key;
        b_key = from_left ? b_key : next;
        a += from_left;
        b += !from_left;
    }
}

// Puts each work-item's elements in the tile, once everyone has finished reading it.
INLINE void share_items(const items_t *items, __local tile_t *tile) {
    SYNC();
    UNROLL_FOR(i, ITEMS) {
        tile->keys[PADDED(ITEM * ITEMS + i)] = items->keys[i];
        tile->positions[PADDED(ITEM * ITEMS + i)] = items->positions[i];
    }
    SYNC();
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
