// Reads a work-item's own lines of one operand (rows on the left, columns on the right) straight from global memory.
// A line outside the matrix repeats one inside it.
//
// Included once for each side, with SIDE(name) naming its things, and with OPERAND, its dtype; LINES, how many an item
// has; LINE_IN_TILE, the function that places them; and K_MAJOR and WIDTH, as in lib/gemm/loader.cl.

typedef struct {
    __global const STORED(OPERAND) *next;
    index_t lines[LINES], k_stride;
} SIDE(reader_t);

// Up to four ks of each line.
typedef struct { STORED(OPERAND) at[LINES][4]; } SIDE(block_t);

INLINE void SIDE(begin)(SIDE(reader_t) *reader, __global const STORED(OPERAND) *corner, index_t line_stride,
                        index_t k_stride, index_t lines) {
    const int together = K_MAJOR ? 1 : WIDTH;
    UNROLL_FOR(line, LINES) reader->lines[line] = LESSER(LINE_IN_TILE(line), lines - together) * line_stride;
    reader->k_stride = WIDTH > 1 && K_MAJOR ? 1 : k_stride;
    reader->next = corner;
}

// Reads the next `depth` ks, 4 or 1, from `ahead` ks further on.
INLINE void SIDE(peek)(const SIDE(reader_t) *reader, SIDE(block_t) *block, int ahead, const int depth) {
    __global const STORED(OPERAND) *next = reader->next + ahead * reader->k_stride;
    union { VECTOR(OPERAND) whole; STORED(OPERAND) part[4]; } dense;
    if (WIDTH > 1 && !K_MAJOR) {
        UNROLL_FOR(k, depth) UNROLL for (int line = 0; line < LINES; line += 4) {
            dense.whole = *(__global const VECTOR(OPERAND) *)(next + k * reader->k_stride + reader->lines[line]);
            UNROLL_FOR(i, 4) block->at[line + i][k] = dense.part[i];
        }
    } else if (WIDTH > 1 && depth == 4) {
        UNROLL_FOR(line, LINES) {
            dense.whole = *(__global const VECTOR(OPERAND) *)(next + reader->lines[line]);
            UNROLL_FOR(k, 4) block->at[line][k] = dense.part[k];
        }
    } else {
        UNROLL_FOR(line, LINES) UNROLL_FOR(k, depth) block->at[line][k] = next[k * reader->k_stride + reader->lines[line]];
    }
}

INLINE void SIDE(read)(SIDE(reader_t) *reader, SIDE(block_t) *block, const int depth) {
    SIDE(peek)(reader, block, 0, depth);
    reader->next += depth * reader->k_stride;
}

#undef SIDE
#undef OPERAND
#undef LINES
#undef LINE_IN_TILE
#undef K_MAJOR
#undef WIDTH
