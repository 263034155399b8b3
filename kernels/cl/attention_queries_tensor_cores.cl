// The first walk of flash attention's backward pass on NVIDIA's tensor cores: the gradient of the queries, which are
// the own rows of lib/nvidia/flash.cl. It is an online softmax too, whose weights mix the keys.
//
// From the prelude: what that file needs, where COLUMNS covers HEAD.

#include "lib/nvidia/flash.cl"

#define STAGE_BYTES (2 * BLOCK_BYTES(HEAD))

INLINE uint stage_of(__local uint4 *shared, int step) { return LOCAL_ADDRESS(shared) + (uint)step % STAGES * STAGE_BYTES; }

INLINE void start_stage(__local uint4 *shared, int step, matrix_t keys, matrix_t values) {
    if ((index_t)step * BLOCK < keys.rows) {
        start_block(stage_of(shared, step), HEAD, keys, (index_t)step * BLOCK);
        start_block(stage_of(shared, step) + BLOCK_BYTES(HEAD), HEAD, values, (index_t)step * BLOCK);
    }
    commit_copies();
}

KERNEL attention_queries_tensor_cores(const args_t args, __global const element_t *restrict query,
                                      __global const element_t *restrict key, __global const element_t *restrict value,
                                      __global const element_t *restrict gradient, __global const mask_t *restrict mask,
                                      __global const uint *restrict seeds,
                                      __global const float *restrict mean, __global float *restrict statistics,
                                      __global STORED(RESULT) *restrict of_query) {
    __local uint4 shared[(STAGES * STAGE_BYTES + 2 * OWN_BYTES) / 16] __attribute__((aligned(1024)));
    const block_t block = block_of_group(&args, OWN_ROWS, COLUMNS);
    const matrix_t keys = matrix_of(key, args.key, block.head, block.keys_end, args.head_dim);
    const matrix_t values = matrix_of(value, args.value, block.head, block.keys_end, args.value_dim);
    UNROLL_FOR(step, STAGES - 1) start_stage(shared, step, keys, values);
    mask += address_of(block.head, args.mask);
    seeds += address_of(block.head, args.seeds);

    own_t queries, gradients;
    place_own(queries, LOCAL_ADDRESS(shared) + STAGES * STAGE_BYTES);
    place_own(gradients, LOCAL_ADDRESS(shared) + STAGES * STAGE_BYTES + OWN_BYTES);
    softmax_t softmax;
    sums_t sums = {{0}};
    float means[STRIPS][2];
    load_own(queries, matrix_of(query, args.query, block.head, args.queries, args.head_dim), block.first_query);
    const matrix_t gradient_rows = matrix_of(gradient, args.output, block.head, args.queries, args.value_dim);
    if (!RELOADS) load_own(gradients, gradient_rows, block.first_query);
    FOR_ROWS(strip, lower) {
        const index_t own = LESSER(block.first_query + row_of(strip, lower), args.queries - 1);
        means[strip][lower] = mean[address_of(block.head, args.mean) + own * args.mean.stride[1]];
    }
    begin_softmax(&softmax);
#pragma unroll 1
    for (int step = 0; (index_t)step * BLOCK < block.keys_end; step++) {
        if (STAGES == 1) {
            SYNC();
            start_stage(shared, step, keys, values);
        }
        await_stage();
        scores_t scores, of_weights;
        find_dots(scores, queries, stage_of(shared, step));
        if (!RELOADS) find_dots(of_weights, gradients, stage_of(shared, step) + BLOCK_BYTES(HEAD));
        if (STAGES > 1) start_stage(shared, step + STAGES - 1, keys, values);
        finish_products();
        take_scores(scores);
        if (!RELOADS) take_scores(of_weights);
        score_keys(scores, &args, mask, block.first_query, (index_t)step * BLOCK);
        update_softmax(&softmax, scores, sums);
        if (RELOADS) {
            load_own(gradients, gradient_rows, block.first_query);
            find_dots(of_weights, gradients, stage_of(shared, step) + BLOCK_BYTES(HEAD));
        }
        drop_keys(of_weights, &args, seeds, block.first_query, (index_t)step * BLOCK);
        FOR_SCORES(strip, lower, i) {
            scores[strip][register_of(lower, i)] *= of_weights[strip][register_of(lower, i)] - means[strip][lower];
        }
        add_mixes(sums, scores, stage_of(shared, step));
        finish_products();
        take_sums(sums);
    }

    FOR_ROWS(strip, lower) {
        const index_t own = block.first_query + row_of(strip, lower);
        const float inverse = inverse_of(total_of(&softmax, strip, lower));
        if (own >= args.queries) continue;
        store_row(of_query + (address_of(block.head, args.results[0]) + own * args.results[0].stride[1]), sums[strip], lower,
                  inverse * args.scale, args.head_dim);
        const statistics_t saved = (statistics_t)(shift_for(softmax.largest[strip][lower]), inverse, means[strip][lower],
                                                  as_float(seed_of(&args, seeds, own)));
        if (WARP_COLUMN == 0) ((__global statistics_t *)(statistics + address_of(block.head, args.statistics)))[own] = saved;
    }
}
