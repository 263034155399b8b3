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

KERNEL sort_tiles(const index_t length, const index_t jobs, const team_t team, const int descending,
                  __global const STORED(DTYPE) *restrict input, const layout_t input_layout,
                  __global sort_key *restrict sorted_keys, __global int *restrict sorted_positions) {
    DECLARE_TILE
    const position_t job = job_of(team), per_row = (length - 1) / (team.size * ITEMS) + 1;
    const index_t row = job / per_row, first = job % per_row * (team.size * ITEMS);
    const int member = member_of(team), base = (ITEM - member) * ITEMS;
    const int count = job < jobs ? LESSER(length - first, team.size * ITEMS) : 0;

    sort_key keys[ITEMS];
    int positions[ITEMS];
    FOR_ITEMS {
        positions[i] = first + member * ITEMS + i;
        keys[i] = ~(sort_key)0;
        if (member * ITEMS + i < count) {
            const place_t place = {{positions[i], row}};
            const sort_key key = key_of(UNPACK(DTYPE, input[address_of(place, input_layout)]));
            keys[i] = descending ? ~key : key;
        }
    }
    // Odd-even transposition swaps only neighbours that are out of order, so it is stable.
    FOR_ITEMS {
        UNROLL for (int j = i % 2; j + 1 < ITEMS; j += 2) {
            const sort_key a = keys[j], b = keys[j + 1];
            const int a_position = positions[j], b_position = positions[j + 1];
            keys[j] = a > b ? b : a;
            keys[j + 1] = a > b ? a : b;
            positions[j] = a > b ? b_position : a_position;
            positions[j + 1] = a > b ? a_position : b_position;
        }
    }
    SHARE_ITEMS()
    for (int members = 1; GROUP > 1 && members < team.size; members *= 2) {
        const int left = (ITEM & -2 * members) * ITEMS, width = members * ITEMS;
        merge_items(keys, positions, tile_keys, tile_positions, left, left + width, left + 2 * width,
                    ITEM * ITEMS - left);
        SHARE_ITEMS()
    }
    FOR_ITEMS {
        const int at = i * team.size + member;
        if (at < count) {
            sorted_keys[row * length + first + at] = TILE_KEY(base + at);
            sorted_positions[row * length + first + at] = tile_positions[SKEWED(base + at)];
        }
    }
}
