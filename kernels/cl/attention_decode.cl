// Flash attention for a few queries against many keys, as in decoding. See lib/attention.cl.
//
// A work-group takes one query, and GROUP keys at a time. Each work-item scores one key. Then each team
// takes a vector of the output's columns, and its members share out the keys, so the group waits for itself
// only to pass the scores on, and to merge its members' results at the end.
//
// If SPLIT, the outermost axis counts splits of the keys, each with a work-group of its own (flash-decoding). A row of
// the output is then f32: the weighted values in whole vectors, the largest score and the total weight, which
// attention_merge.cl makes the result of.
//
// From the prelude: SPLIT; LANES, which is 4; DENSE, whether every vector of the inputs is whole and dense; and
// what lib/attention.cl needs.

#include "lib/attention.cl"

#if SPLIT
typedef float output_t;
#else
typedef element_t output_t;
#endif

// The lanes from `count` on are zeros.
INLINE void load_padded(element_t *lanes, __global const element_t *memory, index_t address, index_t stride, int count) {
    if (DENSE) TYPED(load_dense, DTYPE)(lanes, memory, address);
    else FOR_LANES(lane) lanes[lane] = lane < count ? memory[address + lane * stride] : 0;
}

// The state of an online softmax over some keys: their largest score, and their weights and weighted values
// relative to that.
typedef struct { float largest, total, sums[LANES]; } state_t;

INLINE state_t merged(state_t a, state_t b) {
    const float largest = fmax(a.largest, b.largest);
    const float of_a = exp(a.largest - shift_for(largest)), of_b = exp(b.largest - shift_for(largest));
    state_t state = {largest, a.total * of_a + b.total * of_b};
    FOR_LANES(lane) state.sums[lane] = a.sums[lane] * of_a + b.sums[lane] * of_b;
    return state;
}

INLINE float dot_with_key(const args_t *args, __global const element_t *query, __global const element_t *key, index_t number) {
    const index_t query_stride = args->query.stride[0], key_stride = args->key.stride[0];
    float dots[LANES] = {0};
#pragma unroll 8
    for (int k = 0; k < args->head_dim; k += LANES) {
        element_t left[LANES], right[LANES];
        load_padded(left, query, k * query_stride, query_stride, args->head_dim - k);
        load_padded(right, key, number * args->key.stride[1] + k * key_stride, key_stride, args->head_dim - k);
        FOR_LANES(lane) dots[lane] = multiply_add_f32(UNPACK(DTYPE, left[lane]), UNPACK(DTYPE, right[lane]), dots[lane]);
    }
    FOR_LANE_PAIRS(lane, reach) dots[lane] += dots[lane + reach];
    return dots[0];
}

KERNEL attention_decode(const args_t args, __global const element_t *restrict query,
                        __global const element_t *restrict key, __global const element_t *restrict value,
                        __global output_t *restrict output, __global const mask_t *restrict mask,
                        __global const uint *restrict seeds) {
    __local float scores[GROUP];
    __local state_t states[GROUP];
    const team_t team = args.team;
    const block_t block = block_of_group(&args, 1, team.spacing * LANES);
    query += address_of(block.head, args.query);
    key += address_of(block.head, args.key);
    value += address_of(block.head, args.value);
    mask += address_of(block.head, args.mask);
    query += block.first_query * args.query.stride[1];
    const index_t column = block.first_column + (ITEM & (team.spacing - 1)) * LANES;
    const int count = LESSER(args.value_dim - column, LANES);
#if SPLIT
    const index_t split = block.head.along[SPLIT_AXIS], splits = args.shape.size[SPLIT_AXIS];
#else
    const index_t split = 0, splits = 1;
#endif

    state_t state = {-INFINITY, 0, {0}};
    for (index_t first_key = split * GROUP; first_key < block.keys_end; first_key += splits * GROUP) {
        const int present = LESSER(block.keys_end - first_key, GROUP);
        if (ITEM < present) {
            const index_t own = first_key + ITEM;
            scores[ITEM] = masked(dot_with_key(&args, query, key, own) * args.scale, &args, mask, block.first_query, own);
        }
        SYNC();

        state_t next = {-INFINITY, 0, {0}};
        for (int k = member_of(team); k < present; k += team.size) next.largest = fmax(next.largest, scores[k]);
#pragma unroll 4
        for (int k = member_of(team); k < (count > 0 ? present : 0); k += team.size) {
            element_t values[LANES];
            load_padded(values, value, (first_key + k) * args.value.stride[1] + column * args.value.stride[0],
                        args.value.stride[0], count);
            const float weight = exp(scores[k] - shift_for(next.largest));
            next.total += weight;
            FOR_LANES(lane) next.sums[lane] = multiply_add_f32(weight, UNPACK(DTYPE, values[lane]), next.sums[lane]);
        }
        state = merged(state, next);
        SYNC();
    }

    states[ITEM] = state;
    FOR_ROUNDS(reach, team) {
        SYNC();
        if (member_of(team) < reach) states[ITEM] = state = merged(state, states[partner_of(team, reach)]);
    }
    if (member_of(team) > 0 || count <= 0) return;
    const index_t line = address_of(block.head, args.output) + block.first_query * args.output.stride[1];
#if SPLIT
    FOR_LANES(lane) output[line + column + lane] = state.sums[lane];
    if (column == 0) vstore2((float2)(state.largest, state.total), 0, output + (line + args.output.stride[1] - LANES));
#else
    element_t results[LANES];
    FOR_LANES(lane) results[lane] = PACK(DTYPE, state.sums[lane] * inverse_of(state.total));
    TYPED(store_strided, DTYPE)(results, output, line + column, 1, count);
#endif
}
