// Transforms each patch d of the input into B^T d B. See lib/winograd.cl.
//
// A work-item takes one patch of one channel, and `shape` counts them. From the prelude: RHS, the input's dtype.

#include "lib/winograd.cl"

typedef struct { shape_t shape; index_t patches, point_stride; planes_t input; layout_t points; } args_t;

// The transform of each column, as a row.
INLINE patch_t transform_columns(patch_t patch) {
    patch_t result;
    UNROLL_FOR(j, 4) {
        result.at[j][0] = patch.at[0][j] - patch.at[2][j];
        result.at[j][1] = patch.at[1][j] + patch.at[2][j];
        result.at[j][2] = patch.at[2][j] - patch.at[1][j];
        result.at[j][3] = patch.at[1][j] - patch.at[3][j];
    }
    return result;
}

KERNEL winograd_input(const args_t args, __global const STORED(RHS) *restrict input, __global float *restrict points) {
    if (get_global_id(0) >= args.patches) return;
    const coords_t tile = unravel(get_global_id(0), args.shape);
    const patch_t patch = load_patch(input + address_of(tile, args.input.layout), args.input, tile);
    const patch_t result = transform_columns(transform_columns(patch));
    points += address_of(tile, args.points);
    UNROLL_FOR(i, 4) UNROLL_FOR(j, 4) points[(4 * i + j) * args.point_stride] = result.at[i][j];
}
