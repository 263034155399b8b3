// One merge pass of a sort, from the splits that sort_splits.cl found.
//
// A work-group takes a job. It loads the parts of the two lists that make up its stretch into local
// memory, and merges them there; a group of one, as on a CPU, merges straight from global memory.
//
// From the prelude: what lib/merge.cl needs.

#include "lib/merge.cl"

KERNEL sort_merge(const index_t length, const index_t width, const index_t span,
                  __global const int *restrict splits,
                  __global const sort_key *restrict old_keys, __global const int *restrict old_positions,
                  __global sort_key *restrict new_keys, __global int *restrict new_positions) {
    const position_t job = get_group_id(0);
    const stretch_t stretch = stretch_of(job, length, width, span);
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
    DECLARE_TILE
    sort_key keys[ITEMS];
    int positions[ITEMS];
    FOR_ITEMS {
        const int at = LESSER(i * GROUP + ITEM, count - 1);
        const index_t source = at < from_left ? left + at : right + at - from_left;
        keys[i] = old_keys[source];
        positions[i] = old_positions[source];
    }
    FOR_ITEMS {
        TILE_KEY(i * GROUP + ITEM) = keys[i];
        tile_positions[SKEWED(i * GROUP + ITEM)] = positions[i];
    }
    SYNC();
    merge_items(keys, positions, tile_keys, tile_positions, 0, from_left, count, LESSER(ITEM * ITEMS, count));
    SHARE_ITEMS()
    FOR_ITEMS {
        const int at = i * GROUP + ITEM;
        if (at < count) {
            new_keys[target + at] = TILE_KEY(at);
            new_positions[target + at] = tile_positions[SKEWED(at)];
        }
    }
#endif
}
