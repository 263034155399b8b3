// Flash attention in f16 or bf16 on NVIDIA's tensor cores. The queries are the own rows of lib/nvidia/flash.cl.
//
// From the prelude: SPLIT, as for attention_decode.cl; and what that file needs.

#include "lib/nvidia/flash.cl"

#define STAGE_BYTES (BLOCK_BYTES(HEAD) + BLOCK_BYTES(COLUMNS))

// The keys and the values that a work-group sees, and where its blocks of them begin.
typedef struct { matrix_t keys, values; index_t first, advance; uint stages; } walk_t;

INLINE uint stage_of(const walk_t *walk, int step) { return walk->stages + (uint)step % STAGES * STAGE_BYTES; }

INLINE void start_stage(const walk_t *walk, int step) {
    const index_t first_key = walk->first + step * walk->advance;
    if (first_key < walk->keys.rows) {
        start_block(stage_of(walk, step), HEAD, walk->keys, first_key);
        start_block(stage_of(walk, step) + BLOCK_BYTES(HEAD), COLUMNS, walk->values, first_key);
    }
    commit_copies();
}

KERNEL attention_tensor_cores(const args_t args, __global const element_t *restrict query,
                              __global const element_t *restrict key, __global const element_t *restrict value,
                              __global STORED(RESULT) *restrict output, __global const mask_t *restrict mask,
                              __global const uint *restrict seeds) {
    __local uint4 shared[STAGES * STAGE_BYTES / 16] __attribute__((aligned(1024)));
    const block_t block = block_of_group(&args, OWN_ROWS, COLUMNS);
    const int columns = args.value_dim - block.first_column;
    const walk_t walk = {matrix_of(key, args.key, block.head, block.keys_end, args.head_dim),
                         matrix_of(value + block.first_column, args.value, block.head, block.keys_end, columns),
                         block.head.along[SPLIT_AXIS] * BLOCK, (SPLIT ? args.shape.size[SPLIT_AXIS] : 1) * BLOCK,
                         LOCAL_ADDRESS(shared)};
    UNROLL_FOR(step, STAGES - 1) start_stage(&walk, step);
    mask += address_of(block.head, args.mask);
    seeds += address_of(block.head, args.seeds);

    own_t queries;
    softmax_t softmax;
    sums_t sums = {{0}};
    const matrix_t query_rows = matrix_of(query, args.query, block.head, args.queries, args.head_dim);
    if (!RELOADS) load_own(queries, query_rows, block.first_query);
    begin_softmax(&softmax);
#pragma unroll 1
    for (int step = 0; walk.first + step * walk.advance < block.keys_end; step++) {
        if (STAGES == 1) {
            SYNC();
            start_stage(&walk, step);
        }
        await_stage();
        scores_t scores;
        if (RELOADS) load_own(queries, query_rows, block.first_query);
        find_dots(scores, queries, stage_of(&walk, step));
        if (STAGES > 1) start_stage(&walk, step + STAGES - 1);
        finish_products();
        take_scores(scores);
        score_keys(scores, &args, mask, block.first_query, walk.first + step * walk.advance);
        update_softmax(&softmax, scores, sums);
        drop_keys(scores, &args, seeds, block.first_query, walk.first + step * walk.advance);
        add_mixes(sums, scores, stage_of(&walk, step) + BLOCK_BYTES(HEAD));
        finish_products();
        take_sums(sums);
    }

    FOR_ROWS(strip, lower) {
        const index_t own = block.first_query + row_of(strip, lower);
        const float total = total_of(&softmax, strip, lower);
        if (own >= args.queries) continue;
        __global STORED(RESULT) *row = output + (address_of(block.head, args.output) + own * args.output.stride[1]);
        store_row(row + block.first_column, sums[strip], lower, SPLIT ? 1.0f : inverse_of(total), columns);
#if SPLIT
        const float2 statistics = (float2)(softmax.largest[strip][lower] / SCORE_UNIT, total);
        if (block.first_column + WARP_COLUMN == 0) vstore2(statistics, 0, row + args.value_dim);
#endif
    }
}
