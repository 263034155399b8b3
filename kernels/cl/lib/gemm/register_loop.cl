// The loop over K of a product that has no local memory and no barrier: each work-item reads its own operands.
//
// The items of a sub-group have the same rows. So with sub-groups each reads just one k of those, and gets the others
// by shuffles.
//
// From the prelude: what lib/integer_dot.cl needs; BLOCK_READS, whether the left operand has 32 bits
// and is dense along K, so that Intel's block reads can fetch it. Before it: lib/gemm/sums.cl, and the readers `left`
// and `right`, with RHS_K_MAJOR and RHS_WIDTH.

#include "lib/integer_dot.cl"

INLINE void add_term(tile_t *tile, int row, int column, sum_t left, sum_t right) {
    tile->sums[row][column] = OF(multiply_add, SUM)(left, right, tile->sums[row][column]);
}

INLINE void add_blocks(tile_t *tile, left_reader_t *left, right_reader_t *right, const int depth) {
    left_block_t a;
    right_block_t b;
    left_read(left, &a, depth);
    right_read(right, &b, depth);
#if INTEGER_DOT
    if (depth == 4) {
        FOR_TILE(row, column) tile->sums[row][column] = add_dot(tile->sums[row][column], a.at[row], b.at[column]);
        return;
    }
#endif
    UNROLL_FOR(k, depth) FOR_TILE(row, column) {
        add_term(tile, row, column, UNPACK(LHS, a.at[row][k]), UNPACK(RHS, b.at[column][k]));
    }
}

#if SUBGROUP
// Adds the products of the next SUBGROUP ks.
INLINE void add_shuffled(tile_t *tile, left_reader_t *left, right_reader_t *right) {
    sum_t own[ITEM_ROWS];
#if BLOCK_READS
    UNROLL_FOR(row, ITEM_ROWS) {
        own[row] = JOIN(as_, STORED(LHS))(intel_sub_group_block_read((__global const uint *)(left->next + left->lines[row])));
    }
#else
    left_block_t a;
    left_peek(left, &a, subgroup_lane(), 1);
    UNROLL_FOR(row, ITEM_ROWS) own[row] = UNPACK(LHS, a.at[row][0]);
#endif
    left->next += SUBGROUP * left->k_stride;
    // Only vectors along K gain by being read four ks at a time.
    const int depth = RHS_K_MAJOR && RHS_WIDTH > 1 ? 4 : 1;
    UNROLL for (int first = 0; first < SUBGROUP; first += depth) {
        right_block_t b;
        right_read(right, &b, depth);
        UNROLL_FOR(k, depth) UNROLL_FOR(row, ITEM_ROWS) {
            const sum_t shared = OF(shuffle, SUM)(own[row], first + k);
            UNROLL_FOR(column, ITEM_COLUMNS) add_term(tile, row, column, shared, UNPACK(RHS, b.at[column][k]));
        }
    }
}
#endif

// Adds to `tile` the product of the readers' next `length` along K.
INLINE void add_product(tile_t *tile, left_reader_t *left, right_reader_t *right, int length) {
#if SUBGROUP
#pragma unroll 1
    for (; length >= SUBGROUP; length -= SUBGROUP) add_shuffled(tile, left, right);
#else
#pragma unroll 1
    for (; length >= 4; length -= 4) add_blocks(tile, left, right, 4);
#endif
#pragma unroll 1
    for (; length > 0; length--) add_blocks(tile, left, right, 1);
}
