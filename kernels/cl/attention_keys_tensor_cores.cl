// The second walk of flash attention's backward pass on NVIDIA's tensor cores: the gradients of the keys and the values,
// which are the own rows of lib/nvidia/flash.cl. It takes the queries of each head that shares them in turn.
//
// From the prelude: OF_KEYS and OF_VALUES, whether this launch finds those, since a wide head leaves registers for only
// one; and what that file needs, where COLUMNS covers HEAD.

#include "lib/nvidia/flash.cl"

// The queries, their gradients and their statistics.
#define STAGE_BYTES (2 * BLOCK_BYTES(HEAD) + BLOCK * 16)

// A block of queries, and which of the heads that share the keys it is of.
typedef struct { index_t head, query; } place_t;

typedef struct {
    matrix_t queries, gradients;
    __global const float *statistics;
    index_t first_query;
    // What the next stage to be started takes.
    place_t next;
} walk_t;

INLINE place_t after(place_t place, const walk_t *walk) {
    const int wraps = place.query + BLOCK >= walk->queries.rows;
    const place_t next = {place.head + wraps, wraps ? walk->first_query : place.query + BLOCK};
    return next;
}

INLINE __local uint4 *stage_of(__local uint4 *shared, int step) { return shared + (uint)step % STAGES * (STAGE_BYTES / 16); }

INLINE void start_stage(__local uint4 *shared, int step, walk_t *walk, const args_t *args) {
    const uint stage = LOCAL_ADDRESS(stage_of(shared, step));
    const place_t place = walk->next;
    if (place.head < args->sharing) {
        matrix_t queries = walk->queries, gradients = walk->gradients;
        queries.corner += place.head * args->query.stride[2];
        gradients.corner += place.head * args->output.stride[2];
        start_block(stage, HEAD, queries, place.query);
        start_block(stage + BLOCK_BYTES(HEAD), HEAD, gradients, place.query);
        __global const float *own = walk->statistics + (place.head * args->statistics.stride[2] + (place.query + ITEM) * 4);
        if (ITEM < BLOCK) start_copy(stage + 2 * BLOCK_BYTES(HEAD) + ITEM * 16, own, place.query + ITEM < args->queries ? 16 : 0);
    }
    commit_copies();
    walk->next = after(place, walk);
}

// Turns the dot products of own keys and walked queries into scores. Keys past the end have no results to spoil.
INLINE void score_queries(scores_t dots, const args_t *args, __global const mask_t *mask, index_t first_query, index_t first_key) {
    FOR_SCORES(strip, lower, i) {
        float *dot = &dots[strip][register_of(lower, i)];
        *dot = masked(*dot * (args->scale * SCORE_UNIT), args, mask, first_query + column_of(i), first_key + row_of(strip, lower));
    }
    if (first_key + OWN_ROWS > first_query + args->diagonal || first_query + BLOCK > args->queries) FOR_SCORES(strip, lower, i) {
        if (is_unseen_beyond(args, first_query + column_of(0), first_key + row_of(0, 0), columns_beyond(i), rows_beyond(strip, lower))) {
            dots[strip][register_of(lower, i)] = -INFINITY;
        }
    }
}

KERNEL attention_keys_tensor_cores(const args_t args, __global const element_t *restrict query,
                                   __global const element_t *restrict key, __global const element_t *restrict value,
                                   __global const element_t *restrict gradient, __global const mask_t *restrict mask,
                                   __global const uint *restrict seeds,
                                   __global const float *restrict statistics, __global STORED(RESULT) *restrict of_key,
                                   __global STORED(RESULT) *restrict of_value) {
    __local uint4 shared[(STAGES * STAGE_BYTES + 2 * OWN_BYTES) / 16] __attribute__((aligned(1024)));
    const key_block_t block = key_block_of_group(&args, OWN_ROWS, COLUMNS);
    place_t place = {block.first_query < args.queries ? 0 : args.sharing, block.first_query};
    walk_t walk = {matrix_of(query, args.query, block.head, args.queries, args.head_dim),
                   matrix_of(gradient, args.output, block.head, args.queries, args.value_dim),
                   statistics + address_of(block.head, args.statistics), block.first_query, place};
    UNROLL_FOR(step, STAGES - 1) start_stage(shared, step, &walk, &args);
    mask += address_of(block.head, args.mask);

    own_t keys, values;
    place_own(keys, LOCAL_ADDRESS(shared) + STAGES * STAGE_BYTES);
    place_own(values, LOCAL_ADDRESS(shared) + STAGES * STAGE_BYTES + OWN_BYTES);
    sums_t key_sums = {{0}}, value_sums = {{0}};
    load_own(keys, matrix_of(key, args.key, block.head, args.keys, args.head_dim), block.first_key);
    const matrix_t value_rows = matrix_of(value, args.value, block.head, args.keys, args.value_dim);
    if (OF_KEYS && !RELOADS) load_own(values, value_rows, block.first_key);
#pragma unroll 1
    for (int step = 0; place.head < args.sharing; step++, place = after(place, &walk)) {
        if (STAGES == 1) {
            SYNC();
            start_stage(shared, step, &walk, &args);
        }
        await_stage();
        const uint queries = LOCAL_ADDRESS(stage_of(shared, step)), gradients = queries + BLOCK_BYTES(HEAD);
        scores_t weights, of_scores;
        find_dots(weights, keys, queries);
        if (OF_KEYS && RELOADS) load_own(values, value_rows, block.first_key);
        if (OF_KEYS) find_dots(of_scores, values, gradients);
        if (STAGES > 1) start_stage(shared, step + STAGES - 1, &walk, &args);
        finish_products();
        take_scores(weights);
        if (OF_KEYS) take_scores(of_scores);
        score_queries(weights, &args, mask + place.head * args.mask.stride[2], place.query, block.first_key);
        UNROLL_FOR(i, BLOCK / 4) {
            const statistics_t saved = as_float4(stage_of(shared, step)[2 * BLOCK_BYTES(HEAD) / 16 + column_of(i)]);
            FOR_ROWS(strip, lower) {
                const int own = register_of(lower, i);
                const index_t own_key = block.first_key + row_of(strip, lower);
                const float weight = exponential(weights[strip][own] - saved.SHIFT) * saved.INVERSE;
                weights[strip][own] = kept(weight, &args, as_uint(saved.SEED), own_key);
                if (OF_KEYS) of_scores[strip][own] = (kept(of_scores[strip][own], &args, as_uint(saved.SEED), own_key) - saved.MEAN) * weight;
            }
        }
        if (OF_VALUES) add_mixes(value_sums, weights, gradients);
        if (OF_KEYS) add_mixes(key_sums, of_scores, queries);
        finish_products();
        if (OF_VALUES) take_sums(value_sums);
        if (OF_KEYS) take_sums(key_sums);
    }

    of_key += address_of(block.head, args.results[0]);
    of_value += address_of(block.head, args.results[1]);
    FOR_ROWS(strip, lower) {
        const index_t own = block.first_key + row_of(strip, lower);
        if (own >= args.keys) continue;
        if (OF_KEYS) store_row(of_key + own * args.results[0].stride[1], key_sums[strip], lower, args.scale, args.head_dim);
        if (OF_VALUES) store_row(of_value + own * args.results[1].stride[1], value_sums[strip], lower, 1, args.value_dim);
    }
}
