// Moves one factor of a tiled product, a slab at a time, through registers into local memory.
//
// A slab is LINES lines (rows on the left, columns on the right) by DEPTH. It is cut into pieces of
// WIDTH elements, which lie along the depth if ALONG_DEPTH and across the lines if not, whichever
// way memory runs. Pieces outside the matrix are zeros.
//
// Included once for each side, with SIDE(name) naming its things, and with FACTOR, its dtype; LINES;
// ALONG_DEPTH; and WIDTH, which is 4 only if every piece is whole, dense and aligned, and else 1.

#define PIECES (LINES * DEPTH / WIDTH / GROUP)
#define PIECES_ALONG ((ALONG_DEPTH ? DEPTH : LINES) / WIDTH)
// A work-item's first piece, and how far its later ones are from that.
#define FIRST_LINE (ALONG_DEPTH ? ITEM / PIECES_ALONG : ITEM % PIECES_ALONG * WIDTH)
#define FIRST_DEPTH (ALONG_DEPTH ? ITEM % PIECES_ALONG * WIDTH : ITEM / PIECES_ALONG)
#define MORE_LINES(piece) (ALONG_DEPTH ? (piece) * GROUP / PIECES_ALONG : (piece) * GROUP % PIECES_ALONG * WIDTH)
#define MORE_DEPTH(piece) (ALONG_DEPTH ? (piece) * GROUP % PIECES_ALONG * WIDTH : (piece) * GROUP / PIECES_ALONG)
#define FOR_PIECES UNROLL for (int piece = 0; piece < PIECES; piece++)
#define FOR_WIDTH UNROLL for (int i = 0; i < WIDTH; i++)

typedef struct {
    __global const STORED(FACTOR) *next;
    index_t line_stride, depth_stride;
    int lines_left, depth_left;
    STORED(FACTOR) fetched[PIECES][WIDTH];
} SIDE(loader_t);

INLINE void SIDE(begin)(SIDE(loader_t) *loader, __global const STORED(FACTOR) *corner, index_t line_stride,
                        index_t depth_stride, index_t lines, int depth) {
    loader->line_stride = WIDTH > 1 && !ALONG_DEPTH ? 1 : line_stride;
    loader->depth_stride = WIDTH > 1 && ALONG_DEPTH ? 1 : depth_stride;
    loader->next = corner + FIRST_LINE * loader->line_stride + FIRST_DEPTH * loader->depth_stride;
    loader->lines_left = LESSER(lines, LINES) - FIRST_LINE;
    loader->depth_left = depth - FIRST_DEPTH;
}

// Starts loading the next slab.
INLINE void SIDE(fetch)(SIDE(loader_t) *loader) {
    FOR_PIECES {
        __global const STORED(FACTOR) *source =
            loader->next + (MORE_LINES(piece) * loader->line_stride + MORE_DEPTH(piece) * loader->depth_stride);
        const int inside = (MORE_LINES(piece) < loader->lines_left) & (MORE_DEPTH(piece) < loader->depth_left);
#if WIDTH > 1
        union { VECTOR(FACTOR) whole; STORED(FACTOR) part[WIDTH]; } dense;
        dense.whole = inside ? *(__global const VECTOR(FACTOR) *)source : (VECTOR(FACTOR))(0);
        FOR_WIDTH loader->fetched[piece][i] = dense.part[i];
#else
        loader->fetched[piece][0] = inside ? *source : 0;
#endif
    }
    loader->next += DEPTH * loader->depth_stride;
    loader->depth_left -= DEPTH;
}

// Stores the slab that was fetched.
INLINE void SIDE(stash)(const SIDE(loader_t) *loader, __local slab_t *slab) {
    FOR_PIECES {
        const int line = FIRST_LINE + MORE_LINES(piece), k = FIRST_DEPTH + MORE_DEPTH(piece);
#if WIDTH > 1 && !SLAB_IS_TURNED(ALONG_DEPTH)
        quad_t vec;
        FOR_WIDTH vec.part[i] = TO_SLAB(FACTOR, loader->fetched[piece][i]);
        ((__local quad_t *)(slab + SLAB_AT(LINES, ALONG_DEPTH, line, k)))->whole = vec.whole;
#else
        FOR_WIDTH slab[SLAB_AT(LINES, ALONG_DEPTH, line, k + i)] = TO_SLAB(FACTOR, loader->fetched[piece][i]);
#endif
    }
}

#undef SIDE
#undef FACTOR
#undef LINES
#undef ALONG_DEPTH
#undef WIDTH
