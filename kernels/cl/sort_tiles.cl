// The first stage of a merge sort: turns values into keys, and sorts each stretch of `team.size * ITEMS`.
//
// A team takes a stretch of one row. Each member sorts ITEMS elements in registers, and the team then
// merges those lists in local memory.
//
// From the prelude: what lib/merge.cl needs.

#include "lib/merge.cl"
#include "lib/team.cl"

// Odd-even transposition swaps only neighbours that are out of order, so it is stable.
INLINE void sort_items(items_t *items) {
    UNROLL_FOR(phase, ITEMS) UNROLL for (int i = phase % 2; i + 1 < ITEMS; i += 2) {
        const sort_key a = items->keys[i], b = items->keys[i + 1];
        const int a_position = items->positions[i], b_position = items->positions[i + 1];
        items->keys[i] = a > b ? b : a;
        items->keys[i + 1] = a > b ? a : b;
        items->positions[i] = a > b ? b_position : a_position;
        items->positions[i + 1] = a > b ? a_position : b_position;
    }
}

typedef struct { index_t length, jobs; team_t team; rows_t rows; } args_t;

KERNEL sort_tiles(const args_t args, __global const STORED(DTYPE) *restrict input,
                  __global sort_key *restrict sorted_keys, __global int *restrict sorted_positions) {
    __local tile_t tile;
    const team_t team = args.team;
    const position_t job = job_of(team), per_row = (args.length - 1) / (team.size * ITEMS) + 1;
    const index_t row = job / per_row, first = job % per_row * (team.size * ITEMS);
    const int member = member_of(team), base = (ITEM - member) * ITEMS;
    const int count = job < args.jobs ? LESSER(args.length - first, team.size * ITEMS) : 0;

    const index_t address = row_address(args.rows, row);
    items_t items;
    UNROLL_FOR(i, ITEMS) {
        items.positions[i] = first + member * ITEMS + i;
        items.keys[i] = member * ITEMS + i < count ? key_at(args.rows, input, address, items.positions[i]) : PADDING_KEY;
    }
    sort_items(&items);
    share_items(&items, &tile);
    for (int members = 1; GROUP > 1 && members < team.size; members *= 2) {
        const int left = (ITEM & -2 * members) * ITEMS, width = members * ITEMS;
        merge_items(&items, &tile, left, left + width, left + 2 * width, ITEM * ITEMS - left);
        share_items(&items, &tile);
    }
    UNROLL_FOR(i, ITEMS) {
        const int at = i * team.size + member;
        if (at < count) {
            sorted_keys[row * args.length + first + at] = tile.keys[PADDED(base + at)];
            sorted_positions[row * args.length + first + at] = tile.positions[PADDED(base + at)];
        }
    }
}
