// The arguments of an implicit GEMM.
//
// The product's rows are a group's filters. Its columns are the `positions` of each image in turn,
// which may be padded to `pitch` so that no vector leaves its image; there are `columns` in all. `shape` counts the
// work-groups by column, row, split of K and group. Layouts have those axes, and then the image.

enum { IMAGE = 4 };

typedef struct {
    shape_t shape;
    index_t rows, columns, positions, pitch, channels;
    split_k_t k;
    window_t window;
    matrices_t weight;
    layout_t input;
    fused_args_t fused;
} args_t;

// For lib/gemm/store_tile.cl.
INLINE vector_t output_vector(const args_t *args, coords_t coords) {
    const position_t column = coords.along[COLUMN];
    coords.along[IMAGE] = column / args->pitch;
    coords.along[COLUMN] = column % args->pitch;
    const int count = column < args->columns ? LESSER(args->positions - coords.along[COLUMN], LANES) : 0;
    const vector_t vector = {coords, COLUMN, count};
    return vector;
}
