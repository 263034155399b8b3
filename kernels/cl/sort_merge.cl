// One merge pass of a sort, from the splits that sort_splits.cl found.
//
// A work-group takes a job. It loads the parts of the two lists that make up its stretch into local
// memory, and merges them there; a group of one, as on a CPU, merges straight from global memory.
//
// From the prelude: what lib/merge.cl needs.

#include "lib/merge.cl"

typedef struct { index_t length, width, span; } args_t;

KERNEL sort_merge(const args_t args, __global const int *restrict splits,
                  __global const sort_key *restrict old_keys, __global const int *restrict old_positions,
                  __global sort_key *restrict new_keys, __global int *restrict new_positions) {
    const position_t job = get_group_id(0);
    const stretch_t stretch = stretch_of(job, args.length, args.width, args.span);
    const int is_last = stretch.done + stretch.count == stretch.left_size + stretch.right_size;
    const int count = stretch.count, from_left = (is_last ? stretch.left_size : splits[job + 1]) - splits[job];
    const index_t left = stretch.left + splits[job], right = stretch.right + stretch.done - splits[job];
    const index_t target = stretch.left + stretch.done;

#if GROUP == 1
    index_t a = left, b = right;
    for (int i = 0; i < count; i++) {
        const int left_remains = a < left + from_left, right_remains = b < right + count - from_left;
        const int takes_left = left_remains && right_remains ? old_keys[a] <= old_keys[b] : left_remains;
        const index_t source = takes_left ? a : b;
        new_keys[target + i] = old_keys[source];
        new_positions[target + i] = old_positions[source];
        a += takes_left;
        b += !takes_left;
    }
#else
    __local tile_t tile;
    items_t items;
    UNROLL_FOR(i, ITEMS) {
        const int at = LESSER(i * GROUP + ITEM, count - 1);
        const index_t source = at < from_left ? left + at : right + at - from_left;
        items.keys[i] = old_keys[source];
        items.positions[i] = old_positions[source];
    }
    UNROLL_FOR(i, ITEMS) {
        tile.keys[PADDED(i * GROUP + ITEM)] = items.keys[i];
        tile.positions[PADDED(i * GROUP + ITEM)] = items.positions[i];
    }
    SYNC();
    merge_items(&items, &tile, 0, from_left, count, LESSER(ITEM * ITEMS, count));
    share_items(&items, &tile);
    UNROLL_FOR(i, ITEMS) {
        const int at = i * GROUP + ITEM;
        if (at < count) {
            new_keys[target + at] = tile.keys[PADDED(at)];
            new_positions[target + at] = tile.positions[PADDED(at)];
        }
    }
#endif
}
