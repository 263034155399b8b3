// The first walk of flash attention's backward pass for any GPU: the gradient of the queries, which are the own rows of
// lib/attention_tiles.cl. It is an online softmax too, whose weights mix the keys.
//
// From the prelude: what that file needs.

#include "lib/attention_tiles.cl"

KERNEL attention_queries_tiles(const args_t args, __global const element_t *restrict query,
                               __global const element_t *restrict key, __global const element_t *restrict value,
                               __global const element_t *restrict gradient, __global const mask_t *restrict mask,
                               __global const uint *restrict seeds,
                               __global const float *restrict mean, __global float *restrict statistics,
                               __global STORED(RESULT) *restrict of_query) {
    __local workspace_t shared;
    __local float means[TILE_ROWS];
    const block_t block = block_of_group(&args, TILE_ROWS, TILE_COLUMNS);
    const rows_t queries = rows_of(query, args.query, block.head, block.first_query, args.queries);
    const rows_t gradients = rows_of(gradient, args.output, block.head, block.first_query, args.queries);
    mask += address_of(block.head, args.mask);
    seeds += address_of(block.head, args.seeds);
    mean += address_of(block.head, args.mean);
    if (ITEM < TILE_ROWS) means[ITEM] = mean[LESSER(block.first_query + ITEM, args.queries - 1) * args.mean.stride[1]];

    state_t state;
    begin_softmax(&state, shared.largest);
    for (index_t first_key = 0; first_key < block.keys_end; first_key += TILE_COLUMNS) {
        const rows_t keys = rows_of(key, args.key, block.head, first_key, args.keys);
        tile_t scores, of_weights;
        values_loader_t mixed;
        find_dots(&scores, queries, keys, args.head_dim, shared.buffers);
        score_keys(&scores, &args, mask, block.first_query, first_key);
        update_softmax(&state, &scores, shared.rows);
        find_dots(&of_weights, gradients, rows_of(value, args.value, block.head, first_key, args.keys), args.value_dim, shared.buffers);
        begin_mix(&mixed, keys, block.first_column, args.head_dim);
        drop_keys(&of_weights, &args, seeds, block.first_query, first_key);
        FOR_TILE(row, column) scores.sums[row][column] *= of_weights.sums[row][column] - means[row_in_tile(row)];
        SYNC();
        add_weighted_values(&state.weighted, &scores, &mixed, shared.weights, shared.buffers);
    }

    fold_rows(state.total, false, shared.rows);
    statistics += address_of(block.head, args.statistics);
    UNROLL_FOR(row, ITEM_ROWS) {
        const index_t own = block.first_query + row_in_tile(row);
        if (own >= args.queries) continue;
        const float shift = shift_for(shared.largest[row_in_tile(row)]), inverse = inverse_of(state.total[row]);
        store_row(of_query, address_of(block.head, args.results[0]) + own * args.results[0].stride[1], state.weighted.sums[row],
                  inverse * args.scale, block.first_column, args.head_dim);
        const statistics_t saved = (statistics_t)(shift, inverse, means[row_in_tile(row)], as_float(seed_of(&args, seeds, own)));
        if (block.first_column + item_across() == 0) vstore4(saved, own, statistics);
    }
}
