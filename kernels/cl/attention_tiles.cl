// Flash attention for any GPU, as two tiled products for each block of keys. See lib/attention.cl.
//
// A work-group takes TILE_ROWS queries and TILE_COLUMNS of the output's columns, and as many keys at a
// time. The weights pass through local memory to become the second product's left operand.
//
// From the prelude: for each of QUERY, KEY and VALUE, the _K_MAJOR and _WIDTH of its loader; and what
// lib/attention.cl and lib/gemm/tile.cl need.

typedef float sum_t;

#include "lib/gemm/tile.cl"
#include "lib/attention.cl"

#define SIDE(name) left_##name
#define OPERAND DTYPE
#define LINES TILE_ROWS
#define K_MAJOR QUERY_K_MAJOR
#define WIDTH QUERY_WIDTH
#include "lib/gemm/loader.cl"

#define SIDE(name) right_##name
#define OPERAND DTYPE
#define LINES TILE_COLUMNS
#define K_MAJOR KEY_K_MAJOR
#define WIDTH KEY_WIDTH
#include "lib/gemm/loader.cl"

#define SIDE(name) values_##name
#define OPERAND DTYPE
#define LINES TILE_COLUMNS
#define K_MAJOR VALUE_K_MAJOR
#define WIDTH VALUE_WIDTH
#include "lib/gemm/loader.cl"

#include "lib/gemm/main_loop.cl"

// Replaces each of `values`, one for each of the item's rows, by its maximum or its sum over the items of
// that row. The largest of several scores may pass over a NaN, since the NaN spoils its row by itself.
INLINE void fold_rows(float values[ITEM_ROWS], const int takes_maximum, __local float shared[][PITCH(TILE_ROWS)]) {
    UNROLL_FOR(row, ITEM_ROWS) shared[item_across()][row_in_tile(row)] = values[row];
    SYNC();
    UNROLL_FOR(row, ITEM_ROWS) values[row] = shared[0][row_in_tile(row)];
    UNROLL for (int item = 1; item < ITEMS_ACROSS; item++) UNROLL_FOR(row, ITEM_ROWS) {
        const float other = shared[item][row_in_tile(row)];
        values[row] = takes_maximum ? fmax(values[row], other) : values[row] + other;
    }
}

// The online softmax of an item's rows. Each total is this item's share. The largest scores are the same for
// all the items of a row, so they spare registers by standing in local memory.
typedef struct { __local float *largest; float total[ITEM_ROWS]; tile_t weighted; } state_t;

// Takes in `scores`, and replaces them by their weights.
INLINE void update_softmax(state_t *state, tile_t *scores, __local float shared[][PITCH(TILE_ROWS)]) {
    float before[ITEM_ROWS], largest[ITEM_ROWS];
    UNROLL_FOR(row, ITEM_ROWS) {
        largest[row] = before[row] = state->largest[row_in_tile(row)];
        UNROLL_FOR(column, ITEM_COLUMNS) largest[row] = fmax(largest[row], scores->sums[row][column]);
    }
    fold_rows(largest, true, shared);
    UNROLL_FOR(row, ITEM_ROWS) {
        const float shift = shift_for(largest[row]), rescale = exp(before[row] - shift);
        if (item_across() == 0) state->largest[row_in_tile(row)] = largest[row];
        state->total[row] *= rescale;
        UNROLL_FOR(column, ITEM_COLUMNS) {
            state->weighted.sums[row][column] *= rescale;
            scores->sums[row][column] = exp(scores->sums[row][column] - shift);
            state->total[row] += scores->sums[row][column];
        }
    }
}

// Adds the product of `weights` and the values, whose first K tile has been fetched.
INLINE void add_weighted_values(tile_t *weighted, const tile_t *weights, values_loader_t *values,
                                __local float4 shared[][PITCH(TILE_ROWS) / 4], __local k_tiles_t buffers[2]) {
    UNROLL_FOR(column, ITEM_COLUMNS) UNROLL for (int row = 0; row < ITEM_ROWS; row += 4) {
        shared[column_in_tile(column)][row_in_tile(row) / 4] = (float4)(
            weights->sums[row][column], weights->sums[row + 1][column], weights->sums[row + 2][column], weights->sums[row + 3][column]);
    }
#pragma unroll 1
    for (int done = 0, buffer = 0; done < TILE_COLUMNS; done += TILE_K, buffer ^= 1) {
        values_stash(values, (__local float *)buffers[buffer].right);
        SYNC();
        values_fetch(values);
        UNROLL_FOR(k, TILE_K) {
            fragment_t fragment;
            read_fragment(&fragment, shared[done], buffers[buffer].right, k);
            add_outer_product(weighted, &fragment);
        }
    }
}

KERNEL attention_tiles(const args_t args, __global const element_t *restrict query,
                       __global const element_t *restrict key, __global const element_t *restrict value,
                       __global element_t *restrict output, __global const mask_t *restrict mask) {
    __local k_tiles_t buffers[2];
    __local float4 shared_weights[TILE_COLUMNS][PITCH(TILE_ROWS) / 4];
    __local float shared_rows[ITEMS_ACROSS][PITCH(TILE_ROWS)] __attribute__((aligned(16)));
    __local float largest[TILE_ROWS] __attribute__((aligned(16)));
    const block_t block = block_of_group(&args, TILE_ROWS, TILE_COLUMNS);
    query += address_of(block.head, args.query);
    key += address_of(block.head, args.key);
    value += address_of(block.head, args.value);
    mask += address_of(block.head, args.mask);

    state_t state;
    state.largest = largest;
    UNROLL_FOR(row, ITEM_ROWS) {
        if (item_across() == 0) largest[row_in_tile(row)] = -INFINITY;
        state.total[row] = 0;
        UNROLL_FOR(column, ITEM_COLUMNS) state.weighted.sums[row][column] = 0;
    }
    for (index_t first_key = 0; first_key < block.keys_end; first_key += TILE_COLUMNS) {
        left_loader_t left;
        right_loader_t right;
        values_loader_t values;
        left_begin(&left, query + block.first_query * args.query.stride[1], args.query.stride[1],
                   args.query.stride[0], args.queries - block.first_query, args.head_dim);
        right_begin(&right, key + first_key * args.key.stride[1], args.key.stride[1], args.key.stride[0],
                    args.keys - first_key, args.head_dim);
        tile_t scores;
        multiply_tile(&scores, &left, &right, args.head_dim, buffers);
        values_begin(&values, value + first_key * args.value.stride[1] + block.first_column * args.value.stride[0],
                     args.value.stride[0], args.value.stride[1], args.value_dim - block.first_column,
                     LESSER(args.keys - first_key, TILE_COLUMNS));
        values_fetch(&values);

        FOR_TILE(row, column) {
            scores.sums[row][column] = score_of(scores.sums[row][column], &args, mask,
                                                block.first_query + row_in_tile(row), first_key + column_in_tile(column));
        }
        if (is_hidden(&args, block.first_query, first_key + TILE_COLUMNS - 1)) FOR_TILE(row, column) {
            if (is_hidden_beyond(&args, block.first_query + row_in_tile(0), first_key + column_in_tile(0),
                                 spread(row, ITEMS_DOWN), spread(column, ITEMS_ACROSS))) {
                scores.sums[row][column] = -INFINITY;
            }
        }
        update_softmax(&state, &scores, shared_rows);
        add_weighted_values(&state.weighted, &scores, &values, shared_weights, buffers);
    }

    fold_rows(state.total, false, shared_rows);
    UNROLL_FOR(row, ITEM_ROWS) UNROLL for (int column = 0; column < ITEM_COLUMNS; column += LANES) {
        const index_t own = block.first_query + row_in_tile(row), first = block.first_column + column_in_tile(column);
        const index_t address = address_of(block.head, args.output) + own * args.output.stride[1] + first;
        element_t results[LANES];
        FOR_LANES(lane) results[lane] = PACK(DTYPE, state.weighted.sums[row][column + lane] * inverse_of(state.total[row]));
        if (own < args.queries) TYPED(store_strided, DTYPE)(results, output, address, 1, LESSER(args.value_dim - first, LANES));
    }
}
