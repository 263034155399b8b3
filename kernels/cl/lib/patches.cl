// Moves the right factor of a convolution into local memory, as lib/factor.cl does a matrix. The factor
// exists nowhere: its columns are the output's positions, and its depth is the channels and the taps.
//
// Each work-item stays with one column. What a depth means takes divisions to find, so the group
// works that out for GROUP depths at once, one each, into one half of a table while it uses the other.
//
// From the prelude: RHS, the input's dtype; and what lib/window.cl needs.

#include "lib/window.cl"

#define PATCH_PIECES (TILE_COLUMNS * DEPTH / GROUP)
#define PATCH_DEPTH(piece) (ITEM / TILE_COLUMNS + (piece) * (GROUP / TILE_COLUMNS))

typedef struct {
    __global const STORED(RHS) *image;
    __local tap_t *taps;
    window_t window;
    tap_t corner;
    // The depth at which this part of the product begins, and how much of the part has been fetched.
    index_t begins;
    int done, depth;
#if TENSOR_CORES
    uint fetched[PATCH_PIECES];
#else
    STORED(RHS) fetched[PATCH_PIECES];
#endif
} right_loader_t;

INLINE void list_taps(const right_loader_t *loader, int from) {
    loader->taps[from % (2 * GROUP) + ITEM] = tap_at(loader->begins + from + ITEM, loader->window);
}

// A work-item whose column is outside the output passes a depth of 0.
INLINE void right_begin(right_loader_t *loader, __global const STORED(RHS) *image, __local tap_t *taps,
                        window_t window, index_t position, index_t begins, int depth) {
    loader->image = image;
    loader->taps = taps;
    loader->window = window;
    loader->corner = corner_at(position, window);
    loader->begins = begins;
    loader->done = 0;
    loader->depth = depth;
    list_taps(loader, 0);
    SYNC();
}

INLINE void right_fetch(right_loader_t *loader) {
    if (loader->done % GROUP == 0) list_taps(loader, loader->done + GROUP);
    __local const tap_t *taps = loader->taps + loader->done % (2 * GROUP);
    UNROLL for (int piece = 0; piece < PATCH_PIECES; piece++) {
        index_t address;
        const int present = reads_element(loader->corner, taps[PATCH_DEPTH(piece)], loader->window, &address);
        const int wanted = present & (PATCH_DEPTH(piece) < loader->depth - loader->done);
#if TENSOR_CORES
        loader->fetched[piece] = load_if(wanted, loader->image + address);
#else
        loader->fetched[piece] = wanted ? loader->image[address] : 0;
#endif
    }
    loader->done += DEPTH;
}

INLINE void right_stash(const right_loader_t *loader, __local slab_t *slab) {
    UNROLL for (int piece = 0; piece < PATCH_PIECES; piece++) {
        slab[SLAB_AT(TILE_COLUMNS, 0, ITEM % TILE_COLUMNS, PATCH_DEPTH(piece))] =
            TO_SLAB(RHS, loader->fetched[piece]);
    }
}
