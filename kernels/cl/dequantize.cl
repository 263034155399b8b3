// The weights of a quantized matrix. A team takes a row, and its members every so many vectors of that. Those that share a
// piece each decode it, because neighbours that store whole lines save more than that costs.
//
// From the prelude: DTYPE, that of the output; LANES, which divides a piece; and what lib/blocks.cl needs.

#include "lib/blocks.cl"
#include "lib/team.cl"

// Those of a piece.
#define VECTORS (PIECE / LANES)

typedef struct { index_t rows; team_t team; packed_t weight; } args_t;

KERNEL dequantize(const args_t args, __global const uint *restrict words, __global STORED(DTYPE) *restrict output) {
    const position_t row = job_of(args.team);
    if (row >= args.rows) return;
#pragma unroll 2
    for (uint number = member_of(args.team); number < args.weight.pieces * VECTORS; number += args.team.size) {
        piece_t piece;
        fetch_piece(row_of(words, &args.weight, row), &args.weight, number / VECTORS, &piece);
        const weights_t weights = weights_of(&piece);
        STORED(DTYPE) rounded[LANES];
        FOR_LANES(lane) {
            float own = weights.part[lane];
            UNROLL_FOR(i, VECTORS) own = i == number % VECTORS ? weights.part[i * LANES + lane] : own;
            rounded[lane] = PACK(DTYPE, own);
        }
        TYPED(store_dense, DTYPE)(rounded, output, row * args.weight.pieces * PIECE + number * LANES);
    }
}
