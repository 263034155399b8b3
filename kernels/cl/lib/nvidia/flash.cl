// What the passes of flash attention share on NVIDIA's tensor cores. See lib/attention.cl.
//
// Each warp has STRIPS times 16 *own* rows, which stay in its registers, as do their scores: the accumulators of one
// product lie just as the left fragments of the next do. The *walked* rows pass through local memory, BLOCK at a time and
// in STAGES. A block is a panel of swizzled rows for each 64 columns.
//
// From the prelude: HEAD, a multiple of 16 that covers a dot product; COLUMNS, a multiple of 64, which a work-group
// computes of its result; STRIPS; STAGES; HOPPER, whether the products are `wgmma`s; and what lib/attention.cl and
// lib/nvidia/ptx.cl need. Every row is dense, aligned and a multiple of 16 bytes.

#include "lib/attention.cl"
#include "lib/nvidia/ptx.cl"

#define BLOCK 64
#define OWN_ROWS (GROUP / 2 * STRIPS)
#define PANEL_BYTES (BLOCK * 128)
#define BLOCK_BYTES(columns) (((columns) + 63) / 64 * PANEL_BYTES)

// Scores are powers of 2, which spares each a multiplication, unless a mask's large numbers might overflow for that.
#define ADDS_MASK (MASKED && !MASK_HIDES)
#define SCORE_UNIT (ADDS_MASK ? 1.0f : M_LOG2E_F)

INLINE float exponential(float score) { return quick_exp2(ADDS_MASK ? score * M_LOG2E_F : score); }

// Beside the fragments of `mma.sync`, a wide head leaves no registers in which to keep own rows from step to step.
#define RELOADS (!HOPPER && HEAD > (BACKWARD ? 64 : 128))

// In the backward pass the widest leave none at all. `wgmma` then reads own rows from two blocks of local memory, after
// the stages, and an `own_t` is such a block's address.
#define OWN_BYTES (HOPPER && BACKWARD && HEAD > 128 ? BLOCK_BYTES(HEAD) : 0)

#if OWN_BYTES
typedef uint own_t[1];
#else
typedef uint own_t[STRIPS][HEAD / 4];
#endif
typedef float scores_t[STRIPS][BLOCK / 2];
typedef float sums_t[STRIPS][COLUMNS / 2];

// A work-item has two rows of each strip: the upper and the `lower`. Of each row it has every fourth pair
// of columns, and these functions find its element number `i`.
#define FOR_ROWS(strip, lower) UNROLL_FOR(strip, STRIPS) UNROLL_FOR(lower, 2)
#define FOR_SCORES(strip, lower, i) FOR_ROWS(strip, lower) UNROLL_FOR(i, BLOCK / 4)

INLINE int register_of(int lower, int i) { return i / 2 * 4 + lower * 2 + i % 2; }
INLINE int columns_beyond(int i) { return i / 2 * 8 + i % 2; }
INLINE int column_of(int i) { return WARP_COLUMN + columns_beyond(i); }
INLINE int rows_beyond(int strip, int lower) { return strip * 16 + lower * 8; }
INLINE int row_of(int strip, int lower) { return WARP * STRIPS * 16 + WARP_ROW + rows_beyond(strip, lower); }

// A head's matrix of so many rows and columns. What lies outside it reads as 0.
typedef struct { __global const ushort *corner; index_t pitch, rows; int columns; } matrix_t;

INLINE matrix_t matrix_of(__global const ushort *memory, layout_t layout, coords_t head, index_t rows, int columns) {
    const matrix_t matrix = {memory + address_of(head, layout), layout.stride[1], rows, columns};
    return matrix;
}

// Starts copying a block with room for so many `columns`.
INLINE void start_block(uint target, int columns, matrix_t matrix, index_t first_row) {
    const index_t row = first_row + ITEM / 8, along = ITEM % 8 * 8;
    UNROLL for (int column = 0; column < columns; column += 64) UNROLL for (int more = 0; more < BLOCK; more += GROUP / 8) {
        const int present = (more < matrix.rows - row) & (column < matrix.columns - along);
        start_copy(target + swizzled(ITEM / 8, ITEM) + column / 64 * PANEL_BYTES + more * 128,
                   matrix.corner + (row * matrix.pitch + along) + more * matrix.pitch + column, present ? 16 : 0);
    }
}

#if OWN_BYTES
INLINE void place_own(own_t own, uint address) { own[0] = address; }

// The rows are there once the first stage is, of which there are two.
INLINE void load_own(own_t own, matrix_t matrix, index_t first_row) {
    start_block(own[0], HEAD, matrix, first_row);
    commit_copies();
}
#else
INLINE void place_own(own_t own, uint address) {}

INLINE void load_own(own_t own, matrix_t matrix, index_t first_row) {
    FOR_ROWS(strip, lower) UNROLL for (int i = 0; i < HEAD / 4; i += 2) {
        const index_t row = first_row + row_of(strip, lower);
        __global const uint *pair = (__global const uint *)(matrix.corner + (row * matrix.pitch + column_of(i)));
        own[strip][register_of(lower, i) / 2] = row < matrix.rows && column_of(i) < matrix.columns ? *pair : 0;
    }
}
#endif

// The two products. `find_dots` is those of the own rows with a block's. `add_mixes` adds that block's rows, weighted
// by `weights`. Their results may be used after `finish_products`, and `take_scores` or `take_sums`.
#if HOPPER
#include "lib/nvidia/wgmma.cl"

#define FORM "m64n64k16.f32." HALF "." HALF
#define OPERANDS REGISTERS_32 ", {%32,%33,%34,%35}, %36, adds, 1, 1, "
#define LOCAL_OPERANDS REGISTERS_32 ", %32, %33, adds, 1, 1, 0, 0"
#define FRAGMENT(left) "r"((left)[0]), "r"((left)[1]), "r"((left)[2]), "r"((left)[3])

INLINE void find_dots(scores_t dots, own_t own, uint block) {
    begin_products();
    UNROLL_FOR(k, HEAD / 16) UNROLL_FOR(strip, STRIPS) {
        const ulong right = descriptor(block + k / 4 * PANEL_BYTES, true, k % 4);
#if OWN_BYTES
        const ulong left = descriptor(own[0] + k / 4 * PANEL_BYTES, true, k % 4);
        if (k == 0) asm volatile(WGMMA(0, FORM, LOCAL_OPERANDS) : SUMS_32("=f", dots[strip]) : "l"(left), "l"(right));
        else asm volatile(WGMMA(1, FORM, LOCAL_OPERANDS) : SUMS_32("+f", dots[strip]) : "l"(left), "l"(right));
#else
        if (k == 0) asm volatile(WGMMA(0, FORM, OPERANDS "0") : SUMS_32("=f", dots[strip]) : FRAGMENT(own[strip]), "l"(right));
        else asm volatile(WGMMA(1, FORM, OPERANDS "0") : SUMS_32("+f", dots[strip]) : FRAGMENT(own[strip] + 4 * k), "l"(right));
#endif
    }
}

INLINE void add_packed_mixes(sums_t sums, uint weights[STRIPS][BLOCK / 4], uint block) {
    UNROLL_FOR(strip, STRIPS) {
        UNROLL_FOR(panel, COLUMNS / 64) pin_sums(sums[strip] + 32 * panel);
        UNROLL_FOR(i, BLOCK / 4) asm volatile("" : "+r"(weights[strip][i]));
    }
    begin_products();
    UNROLL_FOR(k, BLOCK / 16) UNROLL_FOR(strip, STRIPS) UNROLL_FOR(panel, COLUMNS / 64) {
        asm volatile(WGMMA(1, FORM, OPERANDS "1")
                     : SUMS_32("+f", sums[strip] + 32 * panel)
                     : FRAGMENT(weights[strip] + 4 * k), "l"(descriptor(block + panel * PANEL_BYTES, false, k)));
    }
}

INLINE void finish_products(void) {
    commit_products();
    AWAIT_PRODUCTS(0);
}
#else
INLINE void publish_copies(void) {}
INLINE void finish_products(void) {}
INLINE void pin_sums(float *sums) {}

// The two right fragments of 16 by 16 of a block, from that `row` and `column` on.
INLINE void load_square(uint right[4], uint block, int row, int column, int k_major) {
    const int first = WARP_LANE / 8 % 2, second = WARP_LANE / 16;
    const uint within = swizzled((k_major ? second : first) * 8 + WARP_LANE % 8, column / 8 + (k_major ? first : second));
    load_matrices(right, block + column / 64 * PANEL_BYTES + row * 128 + within, !k_major);
}

INLINE void find_dots(scores_t dots, own_t own, uint block) {
    UNROLL_FOR(strip, STRIPS) UNROLL_FOR(i, BLOCK / 2) dots[strip][i] = 0;
    UNROLL for (int k = 0; k < HEAD; k += 16) UNROLL for (int n = 0; n < BLOCK; n += 16) {
        uint right[4];
        load_square(right, block, n, k, true);
        UNROLL_FOR(strip, STRIPS) UNROLL_FOR(i, 2) mma(dots[strip] + n / 2 + 4 * i, own[strip] + k / 4, right + 2 * i);
    }
}

INLINE void add_packed_mixes(sums_t sums, uint weights[STRIPS][BLOCK / 4], uint block) {
    UNROLL for (int k = 0; k < BLOCK; k += 16) UNROLL for (int n = 0; n < COLUMNS; n += 16) {
        uint right[4];
        load_square(right, block, k, n, false);
        UNROLL_FOR(strip, STRIPS) UNROLL_FOR(i, 2) mma(sums[strip] + n / 2 + 4 * i, weights[strip] + k / 4, right + 2 * i);
    }
}
#endif

INLINE void add_mixes(sums_t sums, scores_t weights, uint block) {
    uint packed[STRIPS][BLOCK / 4];
    UNROLL_FOR(strip, STRIPS) UNROLL_FOR(i, BLOCK / 4) {
        packed[strip][i] = pack_pair(weights[strip][2 * i], weights[strip][2 * i + 1]);
    }
    add_packed_mixes(sums, packed, block);
}

INLINE void take_scores(scores_t scores) { UNROLL_FOR(strip, STRIPS) pin_sums(scores[strip]); }
INLINE void take_sums(sums_t sums) { UNROLL_FOR(strip, STRIPS) UNROLL_FOR(panel, COLUMNS / 64) pin_sums(sums[strip] + 32 * panel); }

// Each step of a walk waits for its stage, and then starts the one that is STAGES - 1 later. With a single stage, it
// starts its own first.
INLINE void await_stage(void) {
    AWAIT_COPIES(STAGES > 1 ? STAGES - 2 : 0);
    publish_copies();
    SYNC();
}

// Turns the dot products of own queries and walked keys into scores.
INLINE void score_keys(scores_t dots, const args_t *args, __global const mask_t *mask, index_t first_query, index_t first_key) {
    FOR_SCORES(strip, lower, i) {
        float *dot = &dots[strip][register_of(lower, i)];
        *dot = masked(*dot * (args->scale * SCORE_UNIT), args, mask, first_query + row_of(strip, lower), first_key + column_of(i));
    }
    if (is_hidden(args, first_query, first_key + BLOCK - 1)) FOR_SCORES(strip, lower, i) {
        if (is_hidden_beyond(args, first_query + row_of(0, 0), first_key + column_of(0), rows_beyond(strip, lower), columns_beyond(i))) {
            dots[strip][register_of(lower, i)] = -INFINITY;
        }
    }
}

// Applies dropout to `numbers` that belong to own queries and walked keys.
INLINE void drop_keys(scores_t numbers, const args_t *args, __global const uint *seeds, index_t first_query, index_t first_key) {
    if (DROPS) FOR_ROWS(strip, lower) {
        const uint seed = seed_of(args, seeds, first_query + row_of(strip, lower));
        UNROLL_FOR(i, BLOCK / 4) {
            float *number = &numbers[strip][register_of(lower, i)];
            *number = kept(*number, args, seed, first_key + column_of(i));
        }
    }
}

// The online softmax of the own rows. Each total is this work-item's share.
typedef struct { float largest[STRIPS][2], total[STRIPS][2]; } softmax_t;

INLINE void begin_softmax(softmax_t *softmax) {
    FOR_ROWS(strip, lower) softmax->largest[strip][lower] = -INFINITY, softmax->total[strip][lower] = 0;
}

// Takes in `scores` and replaces them by their weights, relative to which `sums` then stand too.
INLINE void update_softmax(softmax_t *softmax, scores_t scores, sums_t sums) {
    FOR_ROWS(strip, lower) {
        float largest = softmax->largest[strip][lower];
        UNROLL_FOR(i, BLOCK / 4) largest = fmax(largest, scores[strip][register_of(lower, i)]);
        largest = fmax(largest, shuffle_xor(largest, 1));
        largest = fmax(largest, shuffle_xor(largest, 2));
        const float shift = shift_for(largest), rescale = exponential(softmax->largest[strip][lower] - shift);
        softmax->largest[strip][lower] = largest;
        softmax->total[strip][lower] *= rescale;
        UNROLL_FOR(i, COLUMNS / 4) sums[strip][register_of(lower, i)] *= rescale;
        UNROLL_FOR(i, BLOCK / 4) {
            float *score = &scores[strip][register_of(lower, i)];
            softmax->total[strip][lower] += *score = exponential(*score - shift);
        }
    }
}

INLINE float total_of(const softmax_t *softmax, int strip, int lower) {
    const float pair = softmax->total[strip][lower] + shuffle_xor(softmax->total[strip][lower], 1);
    return pair + shuffle_xor(pair, 2);
}

// Stores the first `columns` of a row of `sums` times `factor`. From the prelude: RESULT, which is DTYPE or f32.
INLINE void store_row(__global STORED(RESULT) *row, const float *sums, int lower, float factor, int columns) {
    UNROLL for (int i = 0; i < COLUMNS / 4; i += 2) if (column_of(i) < columns) {
        const float2 pair = (float2)(sums[register_of(lower, i)], sums[register_of(lower, i + 1)]) * factor;
        if (sizeof *row == 4) *(__global float2 *)(row + column_of(i)) = pair;
        else *(__global uint *)(row + column_of(i)) = pack_pair(pair.x, pair.y);
    }
}
