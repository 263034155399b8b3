// Moves one operand of a tiled product, a K tile at a time, through registers into local memory.
//
// A K tile is LINES lines (rows on the left, columns on the right) by TILE_K. It is cut into pieces of
// WIDTH elements, which lie along K if K_MAJOR and across the lines if not, whichever way memory runs.
// Pieces outside the matrix are zeros.
//
// Included once for each side, with SIDE(name) naming its things, and with OPERAND, its dtype; LINES;
// K_MAJOR; and WIDTH, which is 4 only if every piece is whole, dense and aligned, and else 1.

#define PIECES (LINES * TILE_K / WIDTH / GROUP)

typedef struct {
    __global const STORED(OPERAND) *next;
    index_t line_stride, k_stride;
    int lines_left, k_left;
    STORED(OPERAND) fetched[PIECES][WIDTH];
} SIDE(loader_t);

// The line (x) and the k (y) of the piece of this number. A work-item's pieces are GROUP apart, and the
// places of the two terms of such a number add up.
INLINE int2 SIDE(piece_at)(int number) {
    const int per_row = (K_MAJOR ? TILE_K : LINES) / WIDTH, slow = number / per_row, fast = number % per_row * WIDTH;
    return K_MAJOR ? (int2)(slow, fast) : (int2)(fast, slow);
}

INLINE void SIDE(begin)(SIDE(loader_t) *loader, __global const STORED(OPERAND) *corner, index_t line_stride,
                        index_t k_stride, index_t lines, int k) {
    const int2 first = SIDE(piece_at)(ITEM);
    loader->line_stride = WIDTH > 1 && !K_MAJOR ? 1 : line_stride;
    loader->k_stride = WIDTH > 1 && K_MAJOR ? 1 : k_stride;
    loader->next = corner + first.x * loader->line_stride + first.y * loader->k_stride;
    loader->lines_left = LESSER(lines, LINES) - first.x;
    loader->k_left = k - first.y;
}

INLINE int SIDE(is_inside)(const SIDE(loader_t) *loader, int piece) {
    const int2 further = SIDE(piece_at)(piece * GROUP);
    return (further.x < loader->lines_left) & (further.y < loader->k_left);
}

INLINE void SIDE(fetch_pieces)(SIDE(loader_t) *loader, int are_all_inside) {
    UNROLL_FOR(piece, PIECES) {
        const int2 further = SIDE(piece_at)(piece * GROUP);
        __global const STORED(OPERAND) *source =
            loader->next + (further.x * loader->line_stride + further.y * loader->k_stride);
        const int inside = are_all_inside | SIDE(is_inside)(loader, piece);
#if WIDTH > 1
        union { VECTOR(OPERAND) whole; STORED(OPERAND) part[WIDTH]; } dense;
        dense.whole = inside ? *(__global const VECTOR(OPERAND) *)source : (VECTOR(OPERAND))(0);
        UNROLL_FOR(i, WIDTH) loader->fetched[piece][i] = dense.part[i];
#else
        loader->fetched[piece][0] = inside ? *source : 0;
#endif
    }
}

// Starts loading the next K tile. Single elements of many lines would each need a test, but no piece lies
// further out than the last, so one test clears most tiles.
INLINE void SIDE(fetch)(SIDE(loader_t) *loader) {
    if (WIDTH == 1 && K_MAJOR && SIDE(is_inside)(loader, PIECES - 1)) {
        SIDE(fetch_pieces)(loader, 1);
    } else {
        SIDE(fetch_pieces)(loader, 0);
    }
    loader->next += TILE_K * loader->k_stride;
    loader->k_left -= TILE_K;
}

// Stores the K tile that was fetched.
INLINE void SIDE(stash)(const SIDE(loader_t) *loader, __local shared_t *k_tile) {
    const int2 first = SIDE(piece_at)(ITEM);
    UNROLL_FOR(piece, PIECES) {
        const int2 further = SIDE(piece_at)(piece * GROUP);
        const int line = first.x + further.x, k = first.y + further.y;
#if WIDTH > 1 && !TRANSPOSES(K_MAJOR)
        shared4_t vector;
        UNROLL_FOR(i, WIDTH) vector.part[i] = TO_SHARED(OPERAND, loader->fetched[piece][i]);
        ((__local shared4_t *)(k_tile + shared_address(LINES, K_MAJOR, line, k)))->whole = vector.whole;
#else
        UNROLL_FOR(i, WIDTH) {
            k_tile[shared_address(LINES, K_MAJOR, line, k + i)] = TO_SHARED(OPERAND, loader->fetched[piece][i]);
        }
#endif
    }
}

#undef PIECES
#undef SIDE
#undef OPERAND
#undef LINES
#undef K_MAJOR
#undef WIDTH
