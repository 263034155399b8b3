// Attention in f16 or bf16 on NVIDIA's tensor cores. See lib/attention.cl.
//
// Each warp takes BLOCKS times 16 queries, which stay in its registers, as do the scores: the sums of
// one product lie just as the left operands of the next do. Keys and values pass through local memory,
// 64 at a time, each arriving while the other is used.
//
// From the prelude: HEAD, which is no less than the depth and the width; BLOCKS; and what
// lib/attention.cl and lib/nvidia/ptx.cl need. Every row is dense, aligned and a multiple of 16 bytes.

#include "lib/address.cl"
#include "lib/attention.cl"
#include "lib/nvidia/ptx.cl"

#define KEYS 64
#define PITCH (HEAD + 8)
#define FOR_BLOCKS UNROLL for (int block = 0; block < BLOCKS; block++)
#define FOR_HALVES UNROLL for (int lower = 0; lower < 2; lower++)
// Each element of one of a work-item's rows, among `columns`, is at ELEMENT and in the column COLUMN.
#define FOR_ROW(columns) UNROLL for (int i = 0; i < (columns) / 4; i++)
#define ELEMENT (i / 2 * 4 + lower * 2 + i % 2)
#define COLUMN (i / 2 * 8 + WARP_COLUMN + i % 2)
#define QUERY (first_query + (WARP * BLOCKS + block) * 16 + lower * 8 + WARP_ROW)

// Starts copying KEYS rows, of which `rows` exist, each `length` long.
INLINE void start_rows(__local ushort *target, __global const ushort *source, index_t pitch,
                       index_t rows, int length) {
    const int first_row = ITEM / (HEAD / 8), along = ITEM % (HEAD / 8) * 8;
    UNROLL for (int more = 0; more < KEYS; more += GROUP / (HEAD / 8)) {
        const int row = first_row + more, present = (row < rows) & (along < length);
        start_copy(LOCAL_ADDRESS(target + row * PITCH + along), source + (row * pitch + along), present ? 16 : 0);
    }
    COMMIT_COPIES();
}

// Within two ulp of f32, which is far below what rounding the weights to 16 bits costs.
INLINE float quick_exp(float x) {
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * M_LOG2E_F));
    return x;
}

KERNEL attention_tensor_cores(ATTENTION_PARAMETERS) {
    __local ushort key_rows[KEYS * PITCH] __attribute__((aligned(16)));
    __local ushort value_rows[KEYS * PITCH] __attribute__((aligned(16)));
    BEGIN_ATTENTION(GROUP / 2 * BLOCKS, HEAD)
    start_rows(key_rows, key, key_layout.stride[1], keys, depth);

    uint asked[BLOCKS][HEAD / 4];
    float largest[BLOCKS][2], total[BLOCKS][2] = {{0}}, weighted[BLOCKS][HEAD / 2] = {{0}};
    FOR_BLOCKS FOR_HALVES {
        largest[block][lower] = -INFINITY;
        FOR_ROW(HEAD) if (i % 2 == 0) {
            __global const uint *pair = (__global const uint *)(query + QUERY * query_layout.stride[1] + COLUMN);
            asked[block][ELEMENT / 2] = QUERY < queries && COLUMN < depth ? *pair : 0;
        }
    }

    for (index_t first_key = 0; first_key < keys_end; first_key += KEYS) {
        AWAIT_COPIES(0);
        SYNC();
        start_rows(value_rows, value + first_key * value_layout.stride[1], value_layout.stride[1],
                   keys - first_key, width);
        float scores[BLOCKS][KEYS / 2] = {{0}};
        uint right[4];
        UNROLL for (int k = 0; k < HEAD; k += 16) UNROLL for (int n = 0; n < KEYS; n += 16) {
            load_operands(right, key_rows + n * PITCH + k, PITCH, 1, 0);
            FOR_BLOCKS {
                multiply_blocks(scores[block] + n / 2, asked[block] + k / 4, right);
                multiply_blocks(scores[block] + n / 2 + 4, asked[block] + k / 4, right + 2);
            }
        }
        AWAIT_COPIES(0);
        SYNC();
        const index_t next_key = first_key + KEYS;
        start_rows(key_rows, key + next_key * key_layout.stride[1], key_layout.stride[1],
                   next_key < keys_end ? keys - next_key : 0, depth);

#define SCORE scores[block][ELEMENT]
        FOR_BLOCKS FOR_HALVES FOR_ROW(KEYS) SCORE = WITH_MASK(SCORE * scale, QUERY, first_key + COLUMN);
        if (SOME_HIDDEN(next_key)) {
            FOR_BLOCKS FOR_HALVES FOR_ROW(KEYS) if (IS_HIDDEN(QUERY, first_key + COLUMN)) SCORE = -INFINITY;
        }
        FOR_BLOCKS FOR_HALVES {
            float now_largest = largest[block][lower];
            FOR_ROW(KEYS) now_largest = fmax(now_largest, SCORE);
            now_largest = fmax(now_largest, from_lane(now_largest, 1));
            now_largest = fmax(now_largest, from_lane(now_largest, 2));
            const float shift = SHIFT(now_largest), rescale = quick_exp(largest[block][lower] - shift);
            largest[block][lower] = now_largest;
            total[block][lower] *= rescale;
            FOR_ROW(HEAD) weighted[block][ELEMENT] *= rescale;
            FOR_ROW(KEYS) total[block][lower] += SCORE = quick_exp(SCORE - shift);
        }

        UNROLL for (int k = 0; k < KEYS; k += 16) {
            uint weights[BLOCKS][4];
            FOR_BLOCKS UNROLL for (int i = 0; i < 4; i++) {
                weights[block][i] = pack_pair(scores[block][k / 2 + 2 * i], scores[block][k / 2 + 2 * i + 1]);
            }
            UNROLL for (int n = 0; n < HEAD; n += 16) {
                load_operands(right, value_rows + k * PITCH + n, PITCH, 0, 0);
                FOR_BLOCKS {
                    multiply_blocks(weighted[block] + n / 2, weights[block], right);
                    multiply_blocks(weighted[block] + n / 2 + 4, weights[block], right + 2);
                }
            }
        }
    }
    AWAIT_COPIES(0);

    FOR_BLOCKS FOR_HALVES {
        float sum = total[block][lower];
        sum += from_lane(sum, 1);
        sum += from_lane(sum, 2);
        const float inverse = INVERSE(sum);
        FOR_ROW(HEAD) if (i % 2 == 0 && QUERY < queries && COLUMN < width) {
            *(__global uint *)(output + output_start + QUERY * output_layout.stride[1] + COLUMN) =
                pack_pair(weighted[block][ELEMENT] * inverse, weighted[block][ELEMENT + 1] * inverse);
        }
    }
}
