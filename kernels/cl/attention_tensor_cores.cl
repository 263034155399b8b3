// Flash attention in f16 or bf16 on NVIDIA's tensor cores. See lib/attention.cl.
//
// Each warp takes STRIPS times 16 queries, which stay in its registers, as do the scores: the accumulators
// of one product lie just as the left fragments of the next do. Keys and values pass through local memory,
// 64 at a time, each arriving while the other is used.
//
// From the prelude: HEAD, which is no less than either dimension of a head; STRIPS; and what
// lib/attention.cl and lib/nvidia/ptx.cl need. Every row is dense, aligned and a multiple of 16 bytes.

#include "lib/attention.cl"
#include "lib/nvidia/ptx.cl"

#define KEYS 64
#define PITCH (HEAD + 8)

// A work-item has two rows of each strip: the upper and the `lower`. Of each row it has every fourth pair
// of columns, and these functions find its element number `i`.
#define FOR_ROWS(strip, lower) UNROLL_FOR(strip, STRIPS) UNROLL_FOR(lower, 2)

INLINE int register_of(int lower, int i) { return i / 2 * 4 + lower * 2 + i % 2; }
INLINE int column_of(int i) { return i / 2 * 8 + WARP_COLUMN + i % 2; }

INLINE index_t query_of(block_t block, int strip, int lower) {
    return block.first_query + (WARP * STRIPS + strip) * 16 + lower * 8 + WARP_ROW;
}

// Starts copying KEYS rows, of which `rows` exist, each `length` long.
INLINE void start_rows(__local ushort *target, __global const ushort *source, index_t pitch,
                       index_t rows, int length) {
    const int first_row = ITEM / (HEAD / 8), along = ITEM % (HEAD / 8) * 8;
    UNROLL for (int more = 0; more < KEYS; more += GROUP / (HEAD / 8)) {
        const int row = first_row + more, present = (row < rows) & (along < length);
        start_copy(LOCAL_ADDRESS(target + row * PITCH + along), source + (row * pitch + along), present ? 16 : 0);
    }
    commit_copies();
}

// Within two ulp of f32, which is far below what rounding the weights to 16 bits costs.
INLINE float quick_exp(float x) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * M_LOG2E_F));
    return x;
}

// The online softmax of a strip's two rows.
typedef struct { float largest[2], total[2], weighted[HEAD / 2]; } state_t;

// Takes in the scores of one row, and replaces them by their weights.
INLINE void update_softmax(state_t *state, int lower, float scores[KEYS / 2]) {
    float largest = state->largest[lower];
    UNROLL_FOR(i, KEYS / 4) largest = fmax(largest, scores[register_of(lower, i)]);
    largest = fmax(largest, shuffle_xor(largest, 1));
    largest = fmax(largest, shuffle_xor(largest, 2));
    const float shift = shift_for(largest), rescale = quick_exp(state->largest[lower] - shift);
    state->largest[lower] = largest;
    state->total[lower] *= rescale;
    UNROLL_FOR(i, HEAD / 4) state->weighted[register_of(lower, i)] *= rescale;
    UNROLL_FOR(i, KEYS / 4) {
        float *score = &scores[register_of(lower, i)];
        state->total[lower] += *score = quick_exp(*score - shift);
    }
}

INLINE void add_dot_products(float dots[STRIPS][KEYS / 2], uint queries[STRIPS][HEAD / 4], __local const ushort *key_rows) {
    UNROLL for (int k = 0; k < HEAD; k += 16) UNROLL for (int n = 0; n < KEYS; n += 16) {
        uint right[4];
        load_fragments(right, key_rows + n * PITCH + k, PITCH, 1, 0);
        UNROLL_FOR(strip, STRIPS) {
            mma(dots[strip] + n / 2, queries[strip] + k / 4, right);
            mma(dots[strip] + n / 2 + 4, queries[strip] + k / 4, right + 2);
        }
    }
}

INLINE void add_weighted_values(state_t states[STRIPS], float weights[STRIPS][KEYS / 2], __local const ushort *value_rows) {
    UNROLL for (int k = 0; k < KEYS; k += 16) {
        uint left[STRIPS][4], right[4];
        UNROLL_FOR(strip, STRIPS) UNROLL_FOR(i, 4) {
            left[strip][i] = pack_pair(weights[strip][k / 2 + 2 * i], weights[strip][k / 2 + 2 * i + 1]);
        }
        UNROLL for (int n = 0; n < HEAD; n += 16) {
            load_fragments(right, value_rows + k * PITCH + n, PITCH, 0, 0);
            UNROLL_FOR(strip, STRIPS) {
                mma(states[strip].weighted + n / 2, left[strip], right);
                mma(states[strip].weighted + n / 2 + 4, left[strip], right + 2);
            }
        }
    }
}

KERNEL attention_tensor_cores(const args_t args, __global const element_t *restrict query,
                              __global const element_t *restrict key, __global const element_t *restrict value,
                              __global element_t *restrict output, __global const mask_t *restrict mask) {
    __local ushort key_rows[KEYS * PITCH] __attribute__((aligned(16)));
    __local ushort value_rows[KEYS * PITCH] __attribute__((aligned(16)));
    const block_t block = block_of_group(&args, GROUP / 2 * STRIPS, HEAD);
    query += address_of(block.head, args.query);
    key += address_of(block.head, args.key);
    value += address_of(block.head, args.value);
    mask += address_of(block.head, args.mask);
    output += address_of(block.head, args.output);
    const index_t key_pitch = args.key.stride[1], value_pitch = args.value.stride[1];
    start_rows(key_rows, key, key_pitch, args.keys, args.head_dim);

    uint queries[STRIPS][HEAD / 4];
    state_t states[STRIPS];
    FOR_ROWS(strip, lower) {
        const index_t row = query_of(block, strip, lower);
        states[strip].largest[lower] = -INFINITY;
        states[strip].total[lower] = 0;
        UNROLL_FOR(i, HEAD / 4) states[strip].weighted[register_of(lower, i)] = 0;
        UNROLL for (int i = 0; i < HEAD / 4; i += 2) {
            __global const uint *pair = (__global const uint *)(query + row * args.query.stride[1] + column_of(i));
            queries[strip][register_of(lower, i) / 2] = row < args.queries && column_of(i) < args.head_dim ? *pair : 0;
        }
    }

    for (index_t first_key = 0; first_key < block.keys_end; first_key += KEYS) {
        AWAIT_COPIES(0);
        SYNC();
        start_rows(value_rows, value + first_key * value_pitch, value_pitch, args.keys - first_key, args.value_dim);
        float scores[STRIPS][KEYS / 2] = {{0}};
        add_dot_products(scores, queries, key_rows);
        AWAIT_COPIES(0);
        SYNC();
        const index_t next_key = first_key + KEYS;
        start_rows(key_rows, key + next_key * key_pitch, key_pitch,
                   next_key < block.keys_end ? args.keys - next_key : 0, args.head_dim);

        FOR_ROWS(strip, lower) UNROLL_FOR(i, KEYS / 4) {
            float *score = &scores[strip][register_of(lower, i)];
            *score = score_of(*score, &args, mask, query_of(block, strip, lower), first_key + column_of(i));
        }
        if (is_hidden(&args, block.first_query, next_key - 1)) FOR_ROWS(strip, lower) UNROLL_FOR(i, KEYS / 4) {
            if (is_hidden_beyond(&args, query_of(block, 0, 0), first_key + column_of(0), strip * 16 + lower * 8, i / 2 * 8 + i % 2)) {
                scores[strip][register_of(lower, i)] = -INFINITY;
            }
        }
        FOR_ROWS(strip, lower) update_softmax(&states[strip], lower, scores[strip]);
        add_weighted_values(states, scores, value_rows);
    }
    AWAIT_COPIES(0);

    FOR_ROWS(strip, lower) {
        const index_t row = query_of(block, strip, lower);
        float total = states[strip].total[lower];
        total += shuffle_xor(total, 1);
        total += shuffle_xor(total, 2);
        const float inverse = inverse_of(total);
        UNROLL for (int i = 0; i < HEAD / 4; i += 2) if (row < args.queries && column_of(i) < args.value_dim) {
            const float *pair = &states[strip].weighted[register_of(lower, i)];
            *(__global uint *)(output + row * args.output.stride[1] + column_of(i)) = pack_pair(pair[0] * inverse, pair[1] * inverse);
        }
    }
}
