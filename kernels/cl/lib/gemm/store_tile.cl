// Takes a work-item's share of a tile through the epilogue.
//
// The share is STRIPS strips of VECTORS_PER_STRIP vectors. Each strip moves up to be the first before it
// is stored, because an index that varied would put the whole tile in memory.
//
// From the prelude: ROLLED, whether the epilogue's code should stand once for all strips; STRADDLES, whether a vector's
// lanes may belong to different images, and so go one by one. Before it: the kernel's
// `args_t`, with `rows`; `output_vector`, which finds the outputs at some coordinates of the
// product; and the `tile_t` with those constants, `take_vector` and `shift_strips`.

INLINE void store_vector(sum_t sums[LANES], coords_t coords, const args_t *args, const operands_t *operands) {
#pragma unroll 1
    for (int done = 0; done < (STRADDLES ? LANES : 1); done++, coords.along[COLUMN]++) {
        vector_t vector = output_vector(args, coords);
        if (STRADDLES) vector.count = LESSER(vector.count, 1);
        if (vector.count > 0) map_vector(operands, vector, sums);
        UNROLL_FOR(lane, LANES - 1) sums[lane] = sums[lane + 1];
    }
}

INLINE void store_tile(tile_t *tile, coords_t corner, const args_t *args, const operands_t *operands) {
#if ROLLED
#pragma unroll 1
#else
#pragma unroll
#endif
    for (int strip = 0; strip < STRIPS; strip++) {
        UNROLL_FOR(i, VECTORS_PER_STRIP) {
            sum_t sums[LANES];
            const int2 within = take_vector(tile, strip, i, sums);
            coords_t coords = corner;
            coords.along[COLUMN] += within.x;
            coords.along[ROW] += within.y;
            if (coords.along[ROW] < args->rows) store_vector(sums, coords, args, operands);
        }
        shift_strips(tile);
    }
}
