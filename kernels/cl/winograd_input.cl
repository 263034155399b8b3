// Transforms each patch d of the input into B^T d B. See lib/winograd.cl.
//
// A work-item takes one patch of one channel, and `shape` counts them. From the prelude: RHS, the input's dtype.

#include "lib/winograd.cl"

typedef struct { shape_t shape; index_t patches, point_stride; planes_t input; layout_t points; } args_t;

typedef struct { float at[4][4]; } patch_t;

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

INLINE float smallest_window(patch_t patch) {
    float smallest = INFINITY;
    UNROLL_FOR(i, 2) {
        float columns[4];
        UNROLL_FOR(j, 4) columns[j] = fabs(patch.at[i][j]) + fabs(patch.at[i + 1][j]) + fabs(patch.at[i + 2][j]);
        smallest = fmin(smallest, columns[1] + columns[2] + fmin(columns[0], columns[3]));
    }
    return smallest;
}

KERNEL winograd_input(const args_t args, __global const STORED(RHS) *restrict input, __global float *restrict points) {
    if (get_global_id(0) >= args.patches) return;
    const coords_t tile = unravel(get_global_id(0), args.shape);
    input += address_of(tile, args.input.layout);
    patch_t patch;
    UNROLL_FOR(i, 4) UNROLL_FOR(j, 4) {
        patch.at[i][j] = padded_element(input, args.input, 2 * tile.along[DOWN] + i, 2 * tile.along[ACROSS] + j);
    }
    const patch_t result = transform_columns(transform_columns(patch));
    points += address_of(tile, args.points);
    UNROLL_FOR(i, 4) UNROLL_FOR(j, 4) points[(4 * i + j) * args.point_stride] = result.at[i][j];
    points[BOUND_POINT * args.point_stride] = smallest_window(patch);
}
