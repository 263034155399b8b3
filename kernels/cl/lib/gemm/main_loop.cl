// The loop over K of a tiled product, double-buffered: while one K tile is multiplied, the next is on its
// way from global memory to the other buffer, so one barrier serves each.
//
// Before it: lib/gemm/tile.cl, or lib/nvidia/tile.cl if TENSOR_CORES; and the loaders `left` and `right`.

INLINE void fetch_both(left_loader_t *left, right_loader_t *right) {
    left_fetch(left);
    right_fetch(right);
}

INLINE void stash_both(const left_loader_t *left, const right_loader_t *right, __local k_tiles_t *k_tiles) {
    left_stash(left, (__local shared_t *)k_tiles->left);
    right_stash(right, (__local shared_t *)k_tiles->right);
    SYNC();
}

// Makes `tile` this work-item's share of the product of the loaders' next `length` along K.
INLINE void multiply_tile(tile_t *tile, left_loader_t *left, right_loader_t *right, int length,
                          __local k_tiles_t buffers[2]) {
#if TENSOR_CORES
    UNROLL_FOR(i, 16 * STRIPS) tile->sums[i] = 0;
    fetch_both(left, right);
    for (int done = 0, buffer = 0; done < length; done += TILE_K, buffer ^= 1) {
        stash_both(left, right, &buffers[buffer]);
        fetch_both(left, right);
        UNROLL for (int k = 0; k < TILE_K; k += 16) add_mma_products(tile, &buffers[buffer], k);
    }
#else
    // Each fragment is read while the one before it is multiplied, across the barrier too.
    fragment_t fragments[2];
    FOR_TILE(row, column) tile->sums[row][column] = 0;
    fetch_both(left, right);
    stash_both(left, right, &buffers[0]);
    read_fragment(&fragments[0], buffers[0].left, buffers[0].right, 0);
    for (int done = 0, buffer = 0; done < length; done += TILE_K) {
        fetch_both(left, right);
        UNROLL for (int k = 1; k < TILE_K; k++) {
            read_fragment(&fragments[k % 2], buffers[buffer].left, buffers[buffer].right, k);
            add_outer_product(tile, &fragments[1 - k % 2]);
        }
        buffer ^= 1;
        stash_both(left, right, &buffers[buffer]);
        read_fragment(&fragments[0], buffers[buffer].left, buffers[buffer].right, 0);
        add_outer_product(tile, &fragments[1]);
    }
#endif
}
