// The weights of a quantized matrix. A team takes a row, and its members every so many pieces of that.
//
// From the prelude: DTYPE, that of the output; LANES, which divides a piece; and what lib/blocks.cl needs.

#include "lib/blocks.cl"
#include "lib/team.cl"

typedef struct { index_t rows; team_t team; packed_t weight; } args_t;

KERNEL dequantize(const args_t args, __global const uint *restrict words, __global STORED(DTYPE) *restrict output) {
    const position_t row = job_of(args.team);
    if (row >= args.rows) return;
    for (int number = member_of(args.team); number < args.weight.pieces; number += args.team.size) {
        piece_t piece;
        fetch_piece(row_of(words, &args.weight, row), &args.weight, number, &piece);
        const weights_t weights = weights_of(&piece);
        UNROLL_FOR(i, PIECE / LANES) {
            STORED(DTYPE) rounded[LANES];
            FOR_LANES(lane) rounded[lane] = PACK(DTYPE, weights.part[i * LANES + lane]);
            TYPED(store_dense, DTYPE)(rounded, output, (row * args.weight.pieces + number) * PIECE + i * LANES);
        }
    }
}
