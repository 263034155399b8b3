// The arguments of a tiled matrix product. `shape` counts the tiles, each of which has a work-group.

typedef struct {
    shape_t shape;
    index_t rows, columns;
    split_k_t k;
    matrices_t lhs, rhs;
    fused_args_t fused;
} args_t;

// For lib/gemm/store_tile.cl.
INLINE vector_t output_vector(const args_t *args, coords_t coords) {
    const vector_t vector = {coords, COLUMN, LESSER(args->columns - coords.along[COLUMN], LANES)};
    return vector;
}
