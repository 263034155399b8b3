// Attention for GPUs, as two tiled products for each block of keys. See lib/attention.cl.
//
// A work-group takes TILE_ROWS queries and TILE_COLUMNS of the output's width, and as many keys at a
// time. The weights pass through local memory to become the second product's left factor.
//
// From the prelude: for each of QUERY, KEY and VALUE, the _ALONG_DEPTH and _WIDTH of lib/factor.cl; and
// what lib/attention.cl and lib/tile.cl need.

#include "lib/run.cl"

typedef float sum_t;
#define MULTIPLY_ADD multiply_add_f32

#include "lib/tile.cl"
#include "lib/attention.cl"

#define SIDE(name) left_##name
#define FACTOR DTYPE
#define LINES TILE_ROWS
#define ALONG_DEPTH QUERY_ALONG_DEPTH
#define WIDTH QUERY_WIDTH
#include "lib/factor.cl"

#define SIDE(name) right_##name
#define FACTOR DTYPE
#define LINES TILE_COLUMNS
#define ALONG_DEPTH KEY_ALONG_DEPTH
#define WIDTH KEY_WIDTH
#include "lib/factor.cl"

#define SIDE(name) values_##name
#define FACTOR DTYPE
#define LINES TILE_COLUMNS
#define ALONG_DEPTH VALUE_ALONG_DEPTH
#define WIDTH VALUE_WIDTH
#include "lib/factor.cl"

// Replaces each of `values`, one for each of the item's rows, by its fold over the items of that row.
// The largest of several scores may pass over a NaN, since the NaN spoils its row by itself.
#define FOLD_ROWS(values, combine) { \
    FOR_ROWS partial[ITEM_ACROSS][ROW_IN_TILE(row)] = values[row]; \
    SYNC(); \
    FOR_ROWS values[row] = partial[0][ROW_IN_TILE(row)]; \
    UNROLL for (int other = 1; other < ITEMS_ACROSS; other++) { \
        FOR_ROWS values[row] = combine(values[row], partial[other][ROW_IN_TILE(row)]); \
    } \
}

KERNEL attention_tiles(ATTENTION_PARAMETERS) {
    __local slabs_t buffers[2];
    __local float4 weights[TILE_COLUMNS][PITCH(TILE_ROWS) / 4];
    __local float partial[ITEMS_ACROSS][PITCH(TILE_ROWS)] __attribute__((aligned(16)));
    BEGIN_ATTENTION(TILE_ROWS, TILE_COLUMNS)

    float largest[ITEM_ROWS], total[ITEM_ROWS], weighted[ITEM_ROWS][ITEM_COLUMNS];
    FOR_ROWS {
        largest[row] = -INFINITY;
        total[row] = 0;
        FOR_COLUMNS weighted[row][column] = 0;
    }
    for (index_t first_key = 0; first_key < keys_end; first_key += TILE_COLUMNS) {
        left_loader_t left;
        right_loader_t right;
        values_loader_t values;
        left_begin(&left, query + first_query * query_layout.stride[1], query_layout.stride[1],
                   query_layout.stride[0], queries - first_query, depth);
        right_begin(&right, key + first_key * key_layout.stride[1], key_layout.stride[1], key_layout.stride[0],
                    keys - first_key, depth);
        values_begin(&values, value + first_key * value_layout.stride[1] + first_column * value_layout.stride[0],
                     value_layout.stride[0], value_layout.stride[1], width - first_column,
                     LESSER(keys - first_key, TILE_COLUMNS));
        MULTIPLY_SLABS(buffers, depth)
        values_fetch(&values);

#define QUERY (first_query + ROW_IN_TILE(row))
#define KEY (first_key + COLUMN_IN_TILE(column))
        FOR_ROWS FOR_COLUMNS tile[row][column] = WITH_MASK(tile[row][column] * scale, QUERY, KEY);
        if (SOME_HIDDEN(first_key + TILE_COLUMNS)) {
            FOR_ROWS FOR_COLUMNS if (IS_HIDDEN(QUERY, KEY)) tile[row][column] = -INFINITY;
        }
        float now_largest[ITEM_ROWS];
        FOR_ROWS {
            now_largest[row] = largest[row];
            FOR_COLUMNS now_largest[row] = fmax(now_largest[row], tile[row][column]);
        }
        FOLD_ROWS(now_largest, fmax)
        FOR_ROWS {
            const float shift = SHIFT(now_largest[row]), rescale = exp(largest[row] - shift);
            largest[row] = now_largest[row];
            total[row] *= rescale;
            FOR_COLUMNS {
                weighted[row][column] *= rescale;
                tile[row][column] = exp(tile[row][column] - shift);
                total[row] += tile[row][column];
            }
        }
        FOR_COLUMNS UNROLL for (int row = 0; row < ITEM_ROWS; row += 4) {
            weights[COLUMN_IN_TILE(column)][ROW_IN_TILE(row) / 4] =
                (float4)(tile[row][column], tile[row + 1][column], tile[row + 2][column], tile[row + 3][column]);
        }

#pragma unroll 1
        for (int done = 0, buffer = 0; done < TILE_COLUMNS; done += DEPTH, buffer ^= 1) {
            values_stash(&values, (__local float *)buffers[buffer].right);
            SYNC();
            values_fetch(&values);
            UNROLL for (int k = 0; k < DEPTH; k++) {
                read_fragment(&fragments[0], weights[done], buffers[buffer].right, k);
                accumulate(weighted, &fragments[0]);
            }
        }
    }

    FOLD_ROWS(total, add_f32)
    FOR_ROWS UNROLL for (int column = 0; column < ITEM_COLUMNS; column += LANES) {
        const index_t first = first_column + COLUMN_IN_TILE(column);
        const int count = LESSER(width - first, LANES);
        STORED(DTYPE) results[LANES];
        FOR_LANES results[lane] = PACK(DTYPE, weighted[row][column + lane] * INVERSE(total[row]));
        const index_t line = output_start + QUERY * output_layout.stride[1];
        if (QUERY < queries) STORE_RUN(DTYPE, results, output, line + first, 1, count)
    }
}
