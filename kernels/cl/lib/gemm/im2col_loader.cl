// The right loader of an implicit GEMM. Its operand, the im2col matrix, exists nowhere: the columns are
// the output's positions, and K is the channels and the taps.
//
// Each work-item stays with one column. What a k means takes divisions to find, so the group works that
// out for GROUP of them at once, one each, into one half of a table while it uses the other.
//
// From the prelude: RHS, the input's dtype; and what lib/window.cl needs.

#include "lib/window.cl"

#define PATCH_PIECES (TILE_COLUMNS * TILE_K / GROUP)

typedef struct {
    __global const STORED(RHS) *image;
    __local tap_t *taps;
    window_t window;
    tap_t corner;
    // The k at which this split begins, how much of the split has been fetched, and its length.
    index_t begins;
    int done, length;
#if TENSOR_CORES
    uint fetched[PATCH_PIECES];
#else
    STORED(RHS) fetched[PATCH_PIECES];
#endif
} right_loader_t;

INLINE int k_of_piece(int piece) { return ITEM / TILE_COLUMNS + piece * (GROUP / TILE_COLUMNS); }

INLINE void list_taps(const right_loader_t *loader, int from) {
    loader->taps[from % (2 * GROUP) + ITEM] = tap_at(loader->begins + from + ITEM, loader->window);
}

// A work-item whose column is outside the output passes a length of 0.
INLINE void right_begin(right_loader_t *loader, __global const STORED(RHS) *image, __local tap_t *taps,
                        window_t window, index_t position, index_t begins, int length) {
    loader->image = image;
    loader->taps = taps;
    loader->window = window;
    loader->corner = corner_at(position, window);
    loader->begins = begins;
    loader->done = 0;
    loader->length = length;
    list_taps(loader, 0);
    SYNC();
}

INLINE void right_fetch(right_loader_t *loader) {
    if (loader->done % GROUP == 0) list_taps(loader, loader->done + GROUP);
    __local const tap_t *taps = loader->taps + loader->done % (2 * GROUP);
    UNROLL_FOR(piece, PATCH_PIECES) {
        index_t address;
        const int present = reads_element(loader->corner, taps[k_of_piece(piece)], loader->window, &address);
        const int wanted = present & (k_of_piece(piece) < loader->length - loader->done);
#if TENSOR_CORES
        loader->fetched[piece] = load_if(wanted, loader->image + address);
#else
        loader->fetched[piece] = wanted ? loader->image[address] : 0;
#endif
    }
    loader->done += TILE_K;
}

INLINE void right_stash(const right_loader_t *loader, __local shared_t *k_tile) {
    UNROLL_FOR(piece, PATCH_PIECES) {
        k_tile[shared_address(TILE_COLUMNS, 0, ITEM % TILE_COLUMNS, k_of_piece(piece))] =
            TO_SHARED(RHS, loader->fetched[piece]);
    }
}
