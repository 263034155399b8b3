// One pass of a least-significant-digit radix sort. A work-group takes a tile of one row.
//
// The first pass makes its keys from the input, and the others read what the pass before them stored.
// From the prelude: what lib/sort_rows.cl needs, with KEY_BITS as 32 on a GPU.

#include "lib/sort_rows.cl"

#define DIGIT_BITS 8
#define DIGITS (1 << DIGIT_BITS)
#define TILE (GROUP * ITEMS)

// It sorts by the bits from `shift` up to `end`. Each row has so many `tiles`.
typedef struct { rows_t rows; index_t tiles; int shift, end; } pass_t;

// The tile's `number` in its row, the position of its `first` element there, and its `count` of elements. The row begins
// at `address` in the input, and at `row_start` in every other buffer.
typedef struct { index_t row, number, first, address, row_start; int count; } tile_t;

INLINE tile_t own_tile(pass_t pass) {
    const position_t group = get_group_id(0);
    const index_t row = group / pass.tiles, number = group % pass.tiles, length = pass.rows.shape.size[0];
    const tile_t tile = {row, number, number * TILE, row_address(pass.rows, row), row * length,
                         LESSER(length - number * TILE, TILE)};
    return tile;
}

INLINE int digit_of(pass_t pass, sort_key key) { return key >> pass.shift & (DIGITS - 1); }

// Where a digit's count for this tile stands in `[rows, DIGITS, tiles]`.
INLINE index_t count_address(pass_t pass, tile_t tile, int digit) {
    return (tile.row * DIGITS + digit) * pass.tiles + tile.number;
}

#if CPU_SHAPED
// The key of the tile's element `i`.
INLINE sort_key tile_key(pass_t pass, tile_t tile, int i, __global const STORED(DTYPE) *input, __global const sort_key *old_keys) {
    return pass.shift == 0 ? key_at(pass.rows, input, tile.address, tile.first + i) : old_keys[tile.row_start + tile.first + i];
}

INLINE void count_digits(int counts[DIGITS], pass_t pass, tile_t tile, __global const STORED(DTYPE) *input,
                         __global const sort_key *old_keys) {
    for (int digit = 0; digit < DIGITS; digit++) counts[digit] = 0;
    for (int i = 0; i < tile.count; i++) counts[digit_of(pass, tile_key(pass, tile, i, input, old_keys))]++;
}
#else
// Key `i` of a work-item is the tile's element `i * GROUP + ITEM`, so that neighbours read neighbours.
INLINE void load_keys(sort_key *keys, pass_t pass, tile_t tile, __global const STORED(DTYPE) *input,
                      __global const sort_key *old_keys) {
    if (pass.shift == 0) {
        UNROLL_FOR(i, ITEMS) {
            keys[i] = key_at(pass.rows, input, tile.address, tile.first + LESSER(i * GROUP + ITEM, tile.count - 1));
        }
    } else {
        UNROLL_FOR(i, ITEMS) keys[i] = old_keys[tile.row_start + tile.first + LESSER(i * GROUP + ITEM, tile.count - 1)];
    }
    UNROLL_FOR(i, ITEMS) keys[i] = i * GROUP + ITEM < tile.count ? keys[i] : PADDING_KEY;
}
#endif
