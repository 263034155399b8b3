// A sparse matrix times one column of a dense one, a block of rows to each work-group. Blocks have
// about equally many entries, however long their rows are. Neighbouring groups take the columns
// of one block.
//
// On a GPU, the group first streams through the block's entries, with neighbours reading neighbouring
// memory, and leaves their terms in local memory. Then a team sums each row: the fewer rows, the larger
// the teams. On a CPU, the one work-item sums row after row.
//
// From the prelude: DTYPE; BLOCK_ENTRIES and BLOCK_ROWS, the most that a block has; SEARCHES, whether to
// leave the block's share of a search's inner products in `shares`, `[SUMS, groups]`; WEIGHTED, whether
// that has weights.

#include "lib/address.cl"
#include "lib/sparse.cl"
#include "lib/team.cl"

#define FACTOR(index) dense[column_offset + (index) * dense_stride]

#if CPU_SHAPED
#define FOR_TERMS(row, member, size) \
    for (int entry = offsets[row]; entry < offsets[(row) + 1]; entry++)
#define TERM ALONG(values, (index_t)entry) * FACTOR((index_t)indices[entry])
#else
// The entries that a work-item has in flight at once, and the rows that there are for so many.
#define BATCH 8
#define ROW_BATCH (BATCH * BLOCK_ROWS / BLOCK_ENTRIES)
#define FOR_BATCH(size) UNROLL for (int step = 0; step < (size); step++)
// A gap after every 32 terms keeps rows whose length is a power of two out of each other's banks.
#define SPREAD(entry) ((entry) + ((entry) >> 5))
#define FOR_TERMS(row, member, size) \
    for (int entry = borders[row] + (member), end = borders[(row) + 1]; entry < end; entry += (size))
#define TERM terms[SPREAD(entry)]
#endif

// Teams have 2 to the power of this many members: as many as leave one team for each row, up to 32. So
// teams of several leave no rows for a second round.
INLINE int team_bits(int rows) { return clamp(clz(rows - 1) - clz(GROUP - 1), 0, 5); }

#if WEIGHTED
#define SEARCH_PARAMETERS , __global value_t *restrict shares, const index_t groups, LINE(residual), LINE(weights)
#elif SEARCHES
#define SEARCH_PARAMETERS , __global value_t *restrict shares, const index_t groups, LINE(residual)
#else
#define SEARCH_PARAMETERS
#endif

#if WEIGHTED
#define WEIGHT(index) ALONG(weights, index)
#else
#define WEIGHT(index) 1
#endif
#define FETCH_ROW(row) { \
    const index_t wanted = first_row + LESSER(row, rows - 1); \
    next_own = FACTOR(wanted); \
    next_rest = ALONG(residual, wanted); \
    next_weight = WEIGHT(wanted); \
}

KERNEL sparse_blocks(MATRIX_PARAMETERS, INDICES(blocks), LINE(dense), const index_t width,
                     const index_t column_stride, __global value_t *restrict output SEARCH_PARAMETERS) {
    const position_t group = get_group_id(0);
    const index_t block = group / (position_t)width, column = group - block * width;
    const index_t column_offset = dense_offset + column * column_stride;
    blocks += blocks_offset + 2 * block;
    const index_t first_row = blocks[0];
    const int rows = blocks[2] - blocks[0];
    offsets += offsets_offset + first_row;
    indices += indices_offset;

#if SEARCHES
    // What a search needs of a row is asked for a round ahead, so that nothing waits for it.
    value_t next_own, next_rest, next_weight;
    FETCH_ROW(ITEM >> team_bits(rows))
#endif

#if !CPU_SHAPED
    __local value_t terms[SPREAD(BLOCK_ENTRIES)], partial[GROUP];
    __local ushort borders[BLOCK_ROWS + 1];
    const index_t first_entry = blocks[1];
    const int entries = blocks[3] - blocks[1];
    for (int batch = 0; batch < BLOCK_ENTRIES / (BATCH * GROUP); batch++) {
        const int entry = batch * BATCH * GROUP + ITEM, line = batch * ROW_BATCH * GROUP + ITEM;
        int picks[BATCH], beginnings[ROW_BATCH];
        value_t held[BATCH];
        FOR_BATCH(BATCH) {
            const bool inside = entry + step * GROUP < entries;
            picks[step] = inside ? indices[first_entry + entry + step * GROUP] : 0;
            held[step] = inside ? ALONG(values, first_entry + entry + step * GROUP) : 0;
        }
        FOR_BATCH(ROW_BATCH) {
            beginnings[step] = line + step * GROUP < rows ? offsets[line + step * GROUP] : blocks[3];
        }
        FOR_BATCH(BATCH) held[step] *= FACTOR((index_t)picks[step]);
        FOR_BATCH(BATCH) terms[SPREAD(entry + step * GROUP)] = held[step];
        FOR_BATCH(ROW_BATCH) borders[line + step * GROUP] = beginnings[step] - first_entry;
    }
    if (ITEM == 0) borders[BLOCK_ROWS] = entries;
    SYNC();
#endif

    // Worked out before the loads, these make a GPU slower.
    const team_t team = {1 << team_bits(rows), 1};
    int row = ITEM >> team_bits(rows);
    value_t sum = 0;
    if (row < rows) FOR_TERMS(row, member_of(team), team.size) sum += TERM;
#if GROUP > 1
    partial[ITEM] = sum;
    MERGE_TEAM(team, partial[ITEM] = sum += partial[partner])
#endif

    value_t sums[SUMS];
    FOR_SUMS sums[which] = 0;
    for (; member_of(team) == 0 && row < rows; row += GROUP) {
#if SEARCHES
        const value_t own = next_own, rest = next_rest, weight = next_weight;
        FETCH_ROW(row + GROUP)
#endif
        if (row >= GROUP) {
            sum = 0;
            FOR_TERMS(row, 0, 1) sum += TERM;
        }
        output[(first_row + row) * width + column] = sum;
#if SEARCHES
        sums[MU] += own * sum;
        sums[NU] += rest * (weight * rest);
        sums[DELTA] += rest * (weight * sum);
        sums[GAMMA] += sum * (weight * sum);
        sums[SQUARE] += rest * rest;
#endif
    }

#if SEARCHES
#if GROUP > 1
    SYNC();
    MERGE_SUMS(sums, terms)
#endif
    if (ITEM == 0) FOR_SUMS shares[which * groups + group] = sums[which];
#endif
}
