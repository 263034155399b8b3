// Flash attention with no local memory and no barrier. See lib/attention.cl.
//
// A work-item takes one query and COLUMNS of the output's columns, and KEYS keys at a time. All the items of a group
// need the same keys and values. Each reads them for itself, four elements at a time; or with sub-groups, reads one
// element of each span, and gets the others by shuffles.
//
// From the prelude: COLUMNS; LANES, which is 4; DENSE, whether every vector of the inputs is whole and dense; and what
// lib/attention.cl needs.

#include "lib/attention.cl"

#define KEYS 4
#define SPAN (SUBGROUP ? SUBGROUP : LANES)

// Neighbouring elements of a row, which are zeros past its end.
typedef struct { float own[LANES]; } span_t;

INLINE span_t read_vector(__global const element_t *row, index_t stride, index_t first, index_t length) {
    element_t lanes[LANES];
    if (DENSE) TYPED(load_dense, DTYPE)(lanes, row, LESSER(first, length - LANES));
    else FOR_LANES(lane) lanes[lane] = row[LESSER(first + lane, length - 1) * stride];
    span_t vector;
    FOR_LANES(lane) vector.own[lane] = first + (DENSE ? 0 : lane) < length ? UNPACK(DTYPE, lanes[lane]) : 0;
    return vector;
}

#if SUBGROUP
INLINE span_t read_span(__global const element_t *row, index_t stride, index_t first, index_t length) {
    const index_t column = first + subgroup_lane();
    const float element = UNPACK(DTYPE, row[LESSER(column, length - 1) * stride]);
    const span_t span = {{column < length ? element : 0}};
    return span;
}

INLINE float element_of(span_t span, int i) { return shuffle_f32(span.own[0], i); }
#else
INLINE span_t read_span(__global const element_t *row, index_t stride, index_t first, index_t length) {
    return read_vector(row, stride, first, length);
}

INLINE float element_of(span_t span, int i) { return span.own[i]; }
#endif

// The dot products of `query` with the keys from `first_key` on. Those past the end repeat the last.
INLINE void dot_with_keys(float dots[KEYS], const args_t *args, __global const element_t *query,
                          __global const element_t *key, index_t first_key) {
    UNROLL_FOR(i, KEYS) dots[i] = 0;
#pragma unroll 1
    for (int first = 0; first < args->head_dim; first += SPAN) {
        span_t keys[KEYS];
        UNROLL_FOR(i, KEYS) {
            __global const element_t *row = key + LESSER(first_key + i, args->keys - 1) * args->key.stride[1];
            keys[i] = read_span(row, args->key.stride[0], first, args->head_dim);
        }
        UNROLL for (int k = 0; k < SPAN; k += LANES) {
            const span_t own = read_vector(query, args->query.stride[0], first + k, args->head_dim);
            UNROLL_FOR(i, KEYS) FOR_LANES(lane) dots[i] = multiply_add_f32(own.own[lane], element_of(keys[i], k + lane), dots[i]);
        }
    }
}

KERNEL attention_registers(const args_t args, __global const element_t *restrict query,
                           __global const element_t *restrict key, __global const element_t *restrict value,
                           __global element_t *restrict output, __global const mask_t *restrict mask,
                           __global const uint *restrict seeds) {
    const block_t block = block_of_group(&args, GROUP, COLUMNS);
    const index_t own = block.first_query + ITEM;
    query += address_of(block.head, args.query) + LESSER(own, args.queries - 1) * args.query.stride[1];
    key += address_of(block.head, args.key);
    value += address_of(block.head, args.value);
    mask += address_of(block.head, args.mask);

    float largest = -INFINITY, total = 0, weighted[COLUMNS];
    UNROLL_FOR(column, COLUMNS) weighted[column] = 0;
    for (index_t first_key = 0; first_key < block.keys_end; first_key += KEYS) {
        float scores[KEYS];
        dot_with_keys(scores, &args, query, key, first_key);
        const float before = largest;
        UNROLL_FOR(i, KEYS) {
            scores[i] = is_hidden(&args, own, first_key + i) ? -INFINITY : masked(scores[i] * args.scale, &args, mask, own, first_key + i);
            largest = fmax(largest, scores[i]);
        }
        const float rescale = exp(before - shift_for(largest));
        total *= rescale;
        UNROLL_FOR(column, COLUMNS) weighted[column] *= rescale;

        // The scores move up to be the first, because an index that varied would put them in memory.
#pragma unroll 1
        for (index_t next = first_key; next < LESSER(first_key + KEYS, args.keys); next++) {
            const float weight = exp(scores[0] - shift_for(largest));
            UNROLL_FOR(i, KEYS - 1) scores[i] = scores[i + 1];
            total += weight;
            UNROLL for (int first = 0; first < COLUMNS; first += SPAN) {
                const span_t values = read_span(value + next * args.value.stride[1], args.value.stride[0],
                                                block.first_column + first, args.value_dim);
                UNROLL_FOR(i, SPAN) weighted[first + i] = multiply_add_f32(weight, element_of(values, i), weighted[first + i]);
            }
        }
    }

    if (own >= args.queries) return;
    const index_t line = address_of(block.head, args.output) + own * args.output.stride[1];
    UNROLL for (int column = 0; column < COLUMNS; column += LANES) {
        const index_t first = block.first_column + column;
        element_t results[LANES];
        FOR_LANES(lane) results[lane] = PACK(DTYPE, weighted[column + lane] * inverse_of(total));
        TYPED(store_strided, DTYPE)(results, output, line + first, 1, LESSER(args.value_dim - first, LANES));
    }
}
