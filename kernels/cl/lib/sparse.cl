// What the kernels of a product with a CSR matrix share. Its operands are described in
// `op/sparse_product.rs`.
//
// From the prelude: DTYPE, that of the values.

typedef VALUE(DTYPE) value_t;

// The layout of a vector.
typedef struct { index_t offset, stride; } line_t;

INLINE value_t element_of(__global const value_t *memory, line_t line, index_t index) {
    return memory[line.offset + index * line.stride];
}

// Offsets and indices are contiguous, so they need only their starts.
typedef struct { index_t offsets_start, indices_start; line_t values; } csr_t;

// The inner products of a search, in the order that they are stored in.
enum { MU, NU, DELTA, GAMMA, SQUARE, SUMS };

// Leaves work-item 0 with the whole group's `sums`. `shared` has room for those of every work-item.
// Each round folds 16 values into one, with a work-item for each of those and each sum: a tree of
// pairs would wait at a barrier four times as often.
INLINE void merge_sums(value_t sums[SUMS], __local value_t *shared) {
    UNROLL_FOR(which, SUMS) shared[which * GROUP + ITEM] = sums[which];
    UNROLL for (int left = GROUP; left > 1; left = (left + 15) / 16) {
        const int kept = (left + 15) / 16;
        SYNC();
        for (int job = ITEM; job < SUMS * kept; job += GROUP) {
            __local value_t *first = shared + job / kept * GROUP + job % kept;
            value_t merged = 0;
            UNROLL for (int other = 0; other < left; other += kept) merged += first[other];
            *first = merged;
        }
    }
    SYNC();
    if (ITEM == 0) UNROLL_FOR(which, SUMS) sums[which] = shared[which * GROUP];
}
