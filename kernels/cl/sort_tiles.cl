// The first stage of a sort: turns values into keys, and sorts each stretch of `team.size * ITEMS`.
//
// A team takes a stretch of one row. Each member sorts ITEMS elements in registers, and the team then
// merges those lists in local memory. The last stretch of a row is padded with the largest key, which
// a stable sort leaves at the end.
//
// From the prelude: DTYPE; IS_REAL, whether that is a float; and what lib/merge.cl needs.

#include "lib/merge.cl"
#include "lib/team.cl"

#define TOP_BIT ((sort_key)1 << (KEY_BITS - 1))

INLINE sort_key key_of(VALUE(DTYPE) value) {
#if IS_REAL
    const union { VALUE(DTYPE) value; sort_key bits; } cast = {value};
    if (value != value) return ~(sort_key)0;
    return cast.bits > TOP_BIT ? ~cast.bits : cast.bits | TOP_BIT;  // -0 becomes +0
#else
    return (sort_key)value - (sort_key)OF(lowest, DTYPE);
#endif
}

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

typedef struct { index_t length, jobs; team_t team; int descending; layout_t input; } args_t;

KERNEL sort_tiles(const args_t args, __global const STORED(DTYPE) *restrict input,
                  __global sort_key *restrict sorted_keys, __global int *restrict sorted_positions) {
    __local tile_t tile;
    const team_t team = args.team;
    const position_t job = job_of(team), per_row = (args.length - 1) / (team.size * ITEMS) + 1;
    const index_t row = job / per_row, first = job % per_row * (team.size * ITEMS);
    const int member = member_of(team), base = (ITEM - member) * ITEMS;
    const int count = job < args.jobs ? LESSER(args.length - first, team.size * ITEMS) : 0;

    items_t items;
    UNROLL_FOR(i, ITEMS) {
        items.positions[i] = first + member * ITEMS + i;
        items.keys[i] = ~(sort_key)0;
        if (member * ITEMS + i < count) {
            const coords_t coords = {{items.positions[i], row}};
            const sort_key key = key_of(UNPACK(DTYPE, input[address_of(coords, args.input)]));
            items.keys[i] = args.descending ? ~key : key;
        }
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
