// The second walk of flash attention's backward pass for any GPU: the gradients of the keys and the values, which are
// the own rows of lib/attention_tiles.cl. It takes the queries of each head that shares them in turn.
//
// From the prelude: what that file needs.

#include "lib/attention_tiles.cl"

// The element of `statistics` for a column of the block at `first_query`, or for the last query.
INLINE statistics_t saved_for(int column, __global const float *statistics, const args_t *args, index_t first_query) {
    return ((__global const statistics_t *)statistics)[LESSER(first_query + column_in_tile(column), args->queries - 1)];
}

// Turns the dot products of own keys and walked queries into weights. Keys past the end have no results to spoil.
INLINE void weigh(tile_t *dots, const args_t *args, __global const mask_t *mask, __global const float *statistics,
                  index_t first_query, index_t first_key) {
    UNROLL_FOR(column, ITEM_COLUMNS) {
        const statistics_t saved = saved_for(column, statistics, args, first_query);
        UNROLL_FOR(row, ITEM_ROWS) {
            const float score = masked(dots->sums[row][column] * args->scale, args, mask, first_query + column_in_tile(column),
                                       first_key + row_in_tile(row));
            const int is_unseen = is_unseen_beyond(args, first_query + column_in_tile(0), first_key + row_in_tile(0),
                                                   spread(column, ITEMS_ACROSS), spread(row, ITEMS_DOWN));
            dots->sums[row][column] = is_unseen ? 0.0f : exp(score - saved.SHIFT) * saved.INVERSE;
        }
    }
}

// Applies dropout to `numbers` that belong to own keys and walked queries.
INLINE void drop_queries(tile_t *numbers, const args_t *args, __global const float *statistics, index_t first_query, index_t first_key) {
    if (DROPS) UNROLL_FOR(column, ITEM_COLUMNS) {
        const uint seed = as_uint(saved_for(column, statistics, args, first_query).SEED);
        UNROLL_FOR(row, ITEM_ROWS) numbers->sums[row][column] = kept(numbers->sums[row][column], args, seed, first_key + row_in_tile(row));
    }
}

KERNEL attention_keys_tiles(const args_t args, __global const element_t *restrict query,
                            __global const element_t *restrict key, __global const element_t *restrict value,
                            __global const element_t *restrict gradient, __global const mask_t *restrict mask,
                            __global const uint *restrict seeds,
                            __global const float *restrict statistics, __global STORED(RESULT) *restrict of_key,
                            __global STORED(RESULT) *restrict of_value) {
    __local workspace_t shared;
    const key_block_t block = key_block_of_group(&args, TILE_ROWS, TILE_COLUMNS);
    const rows_t keys = rows_of(key, args.key, block.head, block.first_key, args.keys);
    const rows_t values = rows_of(value, args.value, block.head, block.first_key, args.keys);

    tile_t key_sums, value_sums;
    clear(&key_sums);
    clear(&value_sums);
    for (coords_t head = block.head; head.along[2] < args.sharing; head.along[2]++) {
        __global const float *saved = statistics + address_of(head, args.statistics);
        for (index_t first = block.first_query; first < args.queries; first += TILE_COLUMNS) {
            const rows_t queries = rows_of(query, args.query, head, first, args.queries);
            const rows_t gradients = rows_of(gradient, args.output, head, first, args.queries);
            tile_t weights, of_scores;
            values_loader_t mixed;
            find_dots(&weights, keys, queries, args.head_dim, shared.buffers);
            begin_mix(&mixed, gradients, block.first_column, args.value_dim);
            weigh(&weights, &args, mask + address_of(head, args.mask), saved, first, block.first_key);
            tile_t survivors = weights;
            drop_queries(&survivors, &args, saved, first, block.first_key);
            SYNC();
            add_weighted_values(&value_sums, &survivors, &mixed, shared.weights, shared.buffers);
            if (DROPS) {
                SYNC();
                share_weights(&weights, shared.weights);
            }

            // The weights wait in local memory, where each work-item reads only its own.
            find_dots(&of_scores, values, gradients, args.value_dim, shared.buffers);
            begin_mix(&mixed, queries, block.first_column, args.head_dim);
            drop_queries(&of_scores, &args, saved, first, block.first_key);
            UNROLL_FOR(column, ITEM_COLUMNS) {
                const float mean = saved_for(column, saved, &args, first).MEAN;
                __local const float *own = (__local const float *)shared.weights[column_in_tile(column)];
                UNROLL_FOR(row, ITEM_ROWS) of_scores.sums[row][column] = (of_scores.sums[row][column] - mean) * own[row_in_tile(row)];
            }
            SYNC();
            add_weighted_values(&key_sums, &of_scores, &mixed, shared.weights, shared.buffers);
        }
    }

    UNROLL_FOR(row, ITEM_ROWS) {
        const index_t own = block.first_key + row_in_tile(row);
        if (own >= args.keys) continue;
        store_row(of_key, address_of(block.head, args.results[0]) + own * args.results[0].stride[1], key_sums.sums[row],
                  args.scale, block.first_column, args.head_dim);
        store_row(of_value, address_of(block.head, args.results[1]) + own * args.results[1].stride[1], value_sums.sums[row],
                  1, block.first_column, args.value_dim);
    }
}
