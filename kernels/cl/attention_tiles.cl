// Flash attention for any GPU, as two tiled products for each block of keys. The queries are the own rows of
// lib/attention_tiles.cl.
//
// From the prelude: what that file needs.

#include "lib/attention_tiles.cl"

KERNEL attention_tiles(const args_t args, __global const element_t *restrict query,
                       __global const element_t *restrict key, __global const element_t *restrict value,
                       __global element_t *restrict output, __global const mask_t *restrict mask,
                       __global const uint *restrict seeds) {
    __local workspace_t shared;
    const block_t block = block_of_group(&args, TILE_ROWS, TILE_COLUMNS);
    const rows_t queries = rows_of(query, args.query, block.head, block.first_query, args.queries);
    mask += address_of(block.head, args.mask);
    seeds += address_of(block.head, args.seeds);

    state_t state;
    begin_softmax(&state, shared.largest);
    for (index_t first_key = 0; first_key < block.keys_end; first_key += TILE_COLUMNS) {
        tile_t scores;
        values_loader_t values;
        find_dots(&scores, queries, rows_of(key, args.key, block.head, first_key, args.keys), args.head_dim, shared.buffers);
        begin_mix(&values, rows_of(value, args.value, block.head, first_key, args.keys), block.first_column, args.value_dim);
        score_keys(&scores, &args, mask, block.first_query, first_key);
        update_softmax(&state, &scores, shared.rows);
        drop_keys(&scores, &args, seeds, block.first_query, first_key);
        add_weighted_values(&state.weighted, &scores, &values, shared.weights, shared.buffers);
    }

    fold_rows(state.total, false, shared.rows);
    UNROLL_FOR(row, ITEM_ROWS) {
        const index_t own = block.first_query + row_in_tile(row);
        if (own >= args.queries) continue;
        store_row(output, address_of(block.head, args.output) + own * args.output.stride[1], state.weighted.sums[row],
                  inverse_of(state.total[row]), block.first_column, args.value_dim);
    }
}
