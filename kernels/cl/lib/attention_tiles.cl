// What the passes of flash attention share on any GPU, as tiled products. See lib/attention.cl.
//
// A work-group has TILE_ROWS *own* rows and TILE_COLUMNS of its result's columns, and walks as many other rows at a
// time. Their weights pass through local memory to become the left operand of the product that mixes those rows.
//
// From the prelude: the _K_MAJOR and _WIDTH of the loaders for the own rows (QUERY), for the walked ones in a dot product
// (KEY), and for those in a mix (VALUE); RESULT, the dtype of the results; and what lib/attention.cl and
// lib/gemm/tile.cl need.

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

INLINE void share_weights(const tile_t *weights, __local float4 shared[][PITCH(TILE_ROWS) / 4]) {
    UNROLL_FOR(column, ITEM_COLUMNS) UNROLL for (int row = 0; row < ITEM_ROWS; row += 4) {
        shared[column_in_tile(column)][row_in_tile(row) / 4] = (float4)(
            weights->sums[row][column], weights->sums[row + 1][column], weights->sums[row + 2][column], weights->sums[row + 3][column]);
    }
}

// Adds the product of `weights` and the values, whose first K tile has been fetched.
INLINE void add_weighted_values(tile_t *weighted, const tile_t *weights, values_loader_t *values,
                                __local float4 shared[][PITCH(TILE_ROWS) / 4], __local k_tiles_t buffers[2]) {
    share_weights(weights, shared);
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

typedef struct {
    k_tiles_t buffers[2];
    float4 weights[TILE_COLUMNS][PITCH(TILE_ROWS) / 4];
    float rows[ITEMS_ACROSS][PITCH(TILE_ROWS)] __attribute__((aligned(16)));
    float largest[TILE_ROWS] __attribute__((aligned(16)));
} workspace_t;

// The rows of a head's matrix from some first one on.
typedef struct { __global const element_t *corner; index_t down, across, rows; } rows_t;

INLINE rows_t rows_of(__global const element_t *memory, layout_t layout, coords_t head, index_t first, index_t end) {
    const rows_t rows = {memory + (address_of(head, layout) + first * layout.stride[1]), layout.stride[1], layout.stride[0], end - first};
    return rows;
}

INLINE void clear(tile_t *tile) { FOR_TILE(row, column) tile->sums[row][column] = 0; }

INLINE void begin_softmax(state_t *state, __local float *largest) {
    state->largest = largest;
    UNROLL_FOR(row, ITEM_ROWS) {
        if (item_across() == 0) largest[row_in_tile(row)] = -INFINITY;
        state->total[row] = 0;
    }
    clear(&state->weighted);
}

INLINE void find_dots(tile_t *dots, rows_t own, rows_t walked, int length, __local k_tiles_t buffers[2]) {
    left_loader_t left;
    right_loader_t right;
    left_begin(&left, own.corner, own.down, own.across, own.rows, length);
    right_begin(&right, walked.corner, walked.down, walked.across, walked.rows, length);
    multiply_tile(dots, &left, &right, length, buffers);
}

// Fetches the first K tile of a mix of rows that are `length` long.
INLINE void begin_mix(values_loader_t *values, rows_t walked, index_t first_column, index_t length) {
    values_begin(values, walked.corner + first_column * walked.across, walked.across, walked.down, length - first_column,
                 LESSER(walked.rows, TILE_COLUMNS));
    values_fetch(values);
}

// Turns the dot products of own queries and walked keys into scores.
INLINE void score_keys(tile_t *dots, const args_t *args, __global const mask_t *mask, index_t first_query, index_t first_key) {
    FOR_TILE(row, column) {
        dots->sums[row][column] = masked(dots->sums[row][column] * args->scale, args, mask, first_query + row_in_tile(row),
                                         first_key + column_in_tile(column));
    }
    if (is_hidden(args, first_query, first_key + TILE_COLUMNS - 1)) FOR_TILE(row, column) {
        if (is_hidden_beyond(args, first_query + row_in_tile(0), first_key + column_in_tile(0), spread(row, ITEMS_DOWN),
                             spread(column, ITEMS_ACROSS))) {
            dots->sums[row][column] = -INFINITY;
        }
    }
}

// Applies dropout to `numbers` that belong to own queries and walked keys.
INLINE void drop_keys(tile_t *numbers, const args_t *args, __global const uint *seeds, index_t first_query, index_t first_key) {
    if (DROPS) UNROLL_FOR(row, ITEM_ROWS) {
        const uint seed = seed_of(args, seeds, first_query + row_in_tile(row));
        UNROLL_FOR(column, ITEM_COLUMNS) {
            numbers->sums[row][column] = kept(numbers->sums[row][column], args, seed, first_key + column_in_tile(column));
        }
    }
}

// Stores a row of `sums` times `factor`, as part of the dense row at `address`, which is `length` long.
INLINE void store_row(__global STORED(RESULT) *memory, index_t address, const float sums[ITEM_COLUMNS], float factor,
                      index_t first_column, index_t length) {
    UNROLL for (int column = 0; column < ITEM_COLUMNS; column += LANES) {
        const index_t first = first_column + column_in_tile(column);
        STORED(RESULT) results[LANES];
        FOR_LANES(lane) results[lane] = PACK(RESULT, sums[column + lane] * factor);
        TYPED(store_strided, RESULT)(results, memory, address + first, 1, LESSER(length - first, LANES));
    }
}
