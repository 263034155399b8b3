// The product of a few rows with a quantized matrix, as in decoding. The weights are read once for each ROWS rows.
//
// A team computes ROWS by LANES outputs, so each value that it loads meets LANES rows of weights. Its members take
// every so many RUNs of one or two pieces along K. Teams that need the same weights are neighbours.
//
// From the prelude: INPUT, the input's dtype; IS_F16; ROWS; LANES, which is 4; RUN; the epilogue; and what the files
// included need.

#include "lib/blocks.cl"
#include "lib/exchange.cl"

enum { COLUMN, ROW };

typedef struct {
    index_t rows, columns, input_offset;
    team_t team;
    packed_t weight;
    fused_args_t fused;
} args_t;

// A CPU keeps a sum for each lane of its registers.
#if CPU_SHAPED
typedef float16 dot_t;

INLINE dot_t add_products(dot_t sum, const weights_t *weights, const weights_t *values) {
#pragma OPENCL FP_CONTRACT ON
    return weights->whole * values->whole + sum;
}

INLINE float total_of(dot_t sum) {
    const float8 eight = sum.lo + sum.hi;
    const float4 four = eight.lo + eight.hi;
    return (four.x + four.z) + (four.y + four.w);
}

// OpenCL's own `prefetch` does nothing on PoCL. An address may lie past its buffer.
INLINE void prefetch_line(__global const uint *address) {
#if defined(__x86_64__) || defined(__aarch64__)
    __builtin_prefetch(address);
#endif
}
#else
typedef float dot_t;

INLINE dot_t add_products(dot_t sum, const weights_t *weights, const weights_t *values) {
    UNROLL_FOR(i, PIECE) sum = multiply_add_f32(weights->part[i], values->part[i], sum);
    return sum;
}

INLINE float total_of(dot_t sum) { return sum; }
#endif

// The values that meet a piece.
INLINE weights_t load_values(__global const STORED(INPUT) *input) {
    weights_t values;
    if (CPU_SHAPED && IS_F16) {
        values.whole = vload_half16(0, (__global const half *)input);
        return values;
    }
    UNROLL for (int first = 0; first < PIECE; first += 8) {
        union { JOIN(STORED(INPUT), 8) whole; STORED(INPUT) part[8]; } stored;
        stored.whole = *(__global const JOIN(STORED(INPUT), 8) *)(input + first);
        UNROLL_FOR(i, 8) values.part[first + i] = UNPACK(INPUT, stored.part[i]);
    }
    return values;
}

INLINE void add_column(const piece_t pieces[LANES], const weights_t values[ROWS], int lane, dot_t dots[ROWS][LANES]) {
#if !CPU_SHAPED && !HAS_MINIMUM && ROWS == 1 && IS_F16
    // The scale multiplies the piece's sum, which f16 cannot take near an overflow.
    const weights_t levels = levels_of(&pieces[lane]);
    dots[0][lane] = multiply_add_f32(add_products(0, &levels, &values[0]), pieces[lane].scale, dots[0][lane]);
#else
    const weights_t weights = weights_of(&pieces[lane]);
    UNROLL_FOR(row, ROWS) dots[row][lane] = add_products(dots[row][lane], &weights, &values[row]);
#endif
}

// Past the last row, that is computed again.
INLINE void add_piece(const args_t *args, __global const STORED(INPUT) *input, const piece_t pieces[LANES], index_t first_row,
                      int number, dot_t dots[ROWS][LANES]) {
    weights_t values[ROWS];
    UNROLL_FOR(row, ROWS) {
        const index_t own = LESSER(first_row + row, args->rows - 1);
        values[row] = load_values(input + (args->input_offset + (own * args->weight.pieces + number) * PIECE));
    }
    // Intel's compiler refuses to unroll a loop of this size, and then keeps its arrays in memory.
    add_column(pieces, values, 0, dots);
    add_column(pieces, values, 1, dots);
    add_column(pieces, values, 2, dots);
    add_column(pieces, values, 3, dots);
}

// Past the last column, that is fetched again.
INLINE void fetch_run(const args_t *args, __global const uint *words, index_t first_column, int run, piece_t pieces[RUN][LANES]) {
    UNROLL_FOR(lane, LANES) {
        __global const uint *row = row_of(words, &args->weight, LESSER(first_column + lane, args->columns - 1));
#if RUN == 2
        fetch_pair(row, &args->weight, run, &pieces[0][lane], &pieces[1][lane]);
#else
        fetch_piece(row, &args->weight, run, &pieces[0][lane]);
#endif
    }
}

INLINE void take_step(const args_t *args, __global const STORED(INPUT) *input, __global const uint *words,
                      coords_t corner, int run, dot_t dots[ROWS][LANES]) {
    piece_t pieces[RUN][LANES];
    fetch_run(args, words, corner.along[COLUMN], run, pieces);
    add_piece(args, input, pieces[0], corner.along[ROW], RUN * run, dots);
    if (RUN == 2) add_piece(args, input, pieces[RUN - 1], corner.along[ROW], RUN * run + 1, dots);
}

KERNEL quantized_dots(const args_t args, __global const STORED(INPUT) *restrict input,
                      __global const uint *restrict words FUSED_BUFFERS(memory)) {
    const team_t team = args.team;
    const position_t job = job_of(team), bands = (args.rows + ROWS - 1) / ROWS;
    vector_t vector = {{{0}}, COLUMN};
    vector.coords.along[COLUMN] = job / bands * LANES;
    vector.coords.along[ROW] = job % bands * ROWS;
    vector.count = LESSER(args.columns - vector.coords.along[COLUMN], LANES);

    dot_t dots[ROWS][LANES];
    UNROLL_FOR(row, ROWS) UNROLL_FOR(lane, LANES) dots[row][lane] = 0;
#if CPU_SHAPED
    // Two pieces of a group share their scale. Rows are too short for a CPU to foresee, so each pair fetches its share
    // of those that the next work-item reads, which doubles the speed.
    const int pairs = args.weight.pieces / 2, share = LANES * args.weight.row_stride / pairs;
    __global const uint *next = row_of(words, &args.weight, vector.coords.along[COLUMN] + LANES);
    for (int pair = 0; pair < pairs; pair++, next += share) {
        UNROLL_FOR(line, LOW_BITS / 4 + 1) prefetch_line(next + 16 * line);
        UNROLL_FOR(i, 2) take_step(&args, input, words, vector.coords, 2 * pair + i, dots);
    }
#else
#pragma unroll 1
    for (int run = member_of(team); run < args.weight.pieces / RUN; run += team.size) {
        take_step(&args, input, words, vector.coords, run, dots);
    }
#endif

    float sums[ROWS][LANES];
    UNROLL_FOR(row, ROWS) UNROLL_FOR(lane, LANES) sums[row][lane] = total_of(dots[row][lane]);
#if SUBGROUP
    FOR_ROUNDS(reach, team) UNROLL_FOR(row, ROWS) UNROLL_FOR(lane, LANES) {
        sums[row][lane] += shuffle_f32(sums[row][lane], partner_lane(reach));
    }
#elif THROUGH_LOCAL_MEMORY
    __local float shared[ROWS][LANES][GROUP];
    UNROLL_FOR(row, ROWS) UNROLL_FOR(lane, LANES) shared[row][lane][ITEM] = sums[row][lane];
    FOR_ROUNDS(reach, team) {
        SYNC();
        if (member_of(team) < reach) UNROLL_FOR(row, ROWS) UNROLL_FOR(lane, LANES) {
            shared[row][lane][ITEM] = sums[row][lane] += shared[row][lane][partner_of(team, reach)];
        }
    }
#endif
    if (vector.count <= 0 || member_of(team) > 0) return;
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    // Each row moves up to be the first, so that the epilogue stands once and the sums stay in registers.
#pragma unroll 1
    for (int done = 0; done < ROWS && vector.coords.along[ROW] < args.rows; done++, vector.coords.along[ROW]++) {
        map_vector(&operands, vector, sums[0]);
        UNROLL_FOR(row, ROWS - 1) UNROLL_FOR(lane, LANES) sums[row][lane] = sums[row + 1][lane];
    }
}
