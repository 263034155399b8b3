// SpMV by CSR-Stream: a sparse matrix times one column of a dense one, a block of rows to each work-group.
// Blocks have about equally many entries, however long their rows are. Neighbouring groups take the
// columns of one block.
//
// On a GPU, the group first streams through the block's entries, with neighbours reading neighbouring
// memory, and leaves their terms in local memory. Then a team sums each row: the fewer rows, the larger
// the teams. On a CPU, the one work-item sums row after row.
//
// From the prelude: DTYPE; BLOCK_ENTRIES and BLOCK_ROWS, the most that a block has; SEARCHES, whether to
// leave the block's share of a search's inner products in `shares`, `[SUMS, groups]`; WEIGHTED, whether
// that has weights.

#include "lib/sparse.cl"
#include "lib/team.cl"

typedef struct {
    csr_t matrix;
    index_t blocks_start;
    line_t dense;
    index_t width, column_stride;
#if SEARCHES
    index_t groups;
    line_t residual, weights;
#endif
} args_t;

// A work-group's rows and entries, and its column of the dense matrix.
typedef struct {
    index_t first_row, first_entry;
    int rows, entries;
    // The offsets are those from the first row on.
    __global const int *offsets, *indices;
    __global const value_t *values, *dense;
    line_t values_line, dense_line;
} block_t;

#if CPU_SHAPED
typedef char stream_t;

INLINE value_t sum_of_row(const block_t *block, __local const stream_t *stream, int row, int member, int members) {
    value_t sum = 0;
    for (int entry = block->offsets[row]; entry < block->offsets[row + 1]; entry++) {
        sum += element_of(block->values, block->values_line, entry) * element_of(block->dense, block->dense_line, block->indices[entry]);
    }
    return sum;
}
#else
// The entries that a work-item has in flight at once, and the rows that there are for so many.
#define BATCH 8
#define ROW_BATCH (BATCH * BLOCK_ROWS / BLOCK_ENTRIES)
// A gap after every 32 terms keeps rows whose length is a power of two out of each other's banks.
#define PADDED(entry) ((entry) + ((entry) >> 5))

// The block's terms, and where each row's begin.
typedef struct { value_t terms[PADDED(BLOCK_ENTRIES)]; ushort borders[BLOCK_ROWS + 1]; } stream_t;

INLINE void stream_terms(const block_t *block, __local stream_t *stream) {
    for (int batch = 0; batch < BLOCK_ENTRIES / (BATCH * GROUP); batch++) {
        const int entry = batch * BATCH * GROUP + ITEM, row = batch * ROW_BATCH * GROUP + ITEM;
        int picks[BATCH], beginnings[ROW_BATCH];
        value_t terms[BATCH];
        UNROLL_FOR(i, BATCH) {
            const bool inside = entry + i * GROUP < block->entries;
            picks[i] = inside ? block->indices[block->first_entry + entry + i * GROUP] : 0;
            terms[i] = inside ? element_of(block->values, block->values_line, block->first_entry + entry + i * GROUP) : 0;
        }
        UNROLL_FOR(i, ROW_BATCH) {
            beginnings[i] = row + i * GROUP < block->rows ? block->offsets[row + i * GROUP] : block->first_entry + block->entries;
        }
        UNROLL_FOR(i, BATCH) terms[i] *= element_of(block->dense, block->dense_line, picks[i]);
        UNROLL_FOR(i, BATCH) stream->terms[PADDED(entry + i * GROUP)] = terms[i];
        UNROLL_FOR(i, ROW_BATCH) stream->borders[row + i * GROUP] = beginnings[i] - block->first_entry;
    }
    if (ITEM == 0) stream->borders[BLOCK_ROWS] = block->entries;
    SYNC();
}

// The share of a row's sum that falls to one of so many `members`.
INLINE value_t sum_of_row(const block_t *block, __local const stream_t *stream, int row, int member, int members) {
    value_t sum = 0;
    for (int entry = stream->borders[row] + member, end = stream->borders[row + 1]; entry < end; entry += members) {
        sum += stream->terms[PADDED(entry)];
    }
    return sum;
}
#endif

// Teams have 2 to the power of this many members: as many as leave one team for each row, up to 32. So
// teams of several leave no rows for a second round.
INLINE int team_bits(int rows) { return clamp(clz(rows - 1) - clz(GROUP - 1), 0, 5); }

#if SEARCHES
// What a search needs of a row.
typedef struct { value_t direction, residual, weight; } search_row_t;

INLINE search_row_t fetch_search_row(const args_t *args, const block_t *block, __global const value_t *residual,
                                     __global const value_t *weights, int row) {
    const index_t wanted = block->first_row + LESSER(row, block->rows - 1);
    const search_row_t found = {element_of(block->dense, block->dense_line, wanted), element_of(residual, args->residual, wanted),
                                WEIGHTED ? element_of(weights, args->weights, wanted) : 1};
    return found;
}

INLINE void add_inner_products(value_t sums[SUMS], search_row_t row, value_t product) {
    sums[MU] += row.direction * product;
    sums[NU] += row.residual * (row.weight * row.residual);
    sums[DELTA] += row.residual * (row.weight * product);
    sums[GAMMA] += product * (row.weight * product);
    sums[SQUARE] += row.residual * row.residual;
}
#endif

KERNEL sparse_blocks(const args_t args, __global const int *restrict offsets, __global const int *restrict indices,
                     __global const value_t *restrict values, __global const int *restrict blocks,
                     __global const value_t *restrict dense, __global value_t *restrict output
#if SEARCHES
                     , __global value_t *restrict shares, __global const value_t *restrict residual,
                     __global const value_t *restrict weights
#endif
) {
    __local stream_t stream;
    const position_t group = get_group_id(0);
    const index_t number = group / (position_t)args.width, column = group - number * args.width;
    blocks += args.blocks_start + 2 * number;
    const block_t block = {
        blocks[0], blocks[1], blocks[2] - blocks[0], blocks[3] - blocks[1],
        offsets + (args.matrix.offsets_start + blocks[0]), indices + args.matrix.indices_start, values, dense,
        args.matrix.values, {args.dense.offset + column * args.column_stride, args.dense.stride},
    };
#if SEARCHES
    // This is asked for a round ahead, so that nothing waits for it.
    search_row_t next = fetch_search_row(&args, &block, residual, weights, ITEM >> team_bits(block.rows));
    value_t sums[SUMS] = {0};
#endif
#if !CPU_SHAPED
    stream_terms(&block, &stream);
#endif

    // Worked out before the loads, these make a GPU slower.
    const team_t team = {1 << team_bits(block.rows), 1};
    int row = ITEM >> team_bits(block.rows);
    value_t sum = row < block.rows ? sum_of_row(&block, &stream, row, member_of(team), team.size) : 0;
#if GROUP > 1
    __local value_t partial[GROUP];
    partial[ITEM] = sum;
    FOR_ROUNDS(reach, team) {
        SYNC();
        if (member_of(team) < reach) partial[ITEM] = sum += partial[partner_of(team, reach)];
    }
#endif

    for (; member_of(team) == 0 && row < block.rows; row += GROUP) {
#if SEARCHES
        const search_row_t own = next;
        next = fetch_search_row(&args, &block, residual, weights, row + GROUP);
#endif
        if (row >= GROUP) sum = sum_of_row(&block, &stream, row, 0, 1);
        output[(block.first_row + row) * args.width + column] = sum;
#if SEARCHES
        add_inner_products(sums, own, sum);
#endif
    }

#if SEARCHES
#if GROUP > 1
    SYNC();
    merge_sums(sums, stream.terms);
#endif
    if (ITEM == 0) UNROLL_FOR(which, SUMS) shares[which * args.groups + group] = sums[which];
#endif
}
