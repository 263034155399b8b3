// What the kernels of Winograd's F(2 x 2, 3 x 3) share. Each tile of 2 x 2 outputs reads a patch of 4 x 4 inputs. Patches
// and filters are transformed into 16 points each, a GEMM for each point sums their products over the channels, and the
// 16 sums are transformed into the tile. That takes 16 multiplications for each channel, where 36 would be direct.
//
// The axes of a kernel over tiles are those below. Transformed tensors are f32, and their layouts are of point 0.

enum { ACROSS, DOWN, IMAGE, LINE, CONV_GROUP };

typedef struct { float at[4][4]; } patch_t;
typedef struct { float at[3][3]; } filter_t;

// Each image's planes, and how they are padded. The layout is over the kernel's axes, but leads to a plane's start.
typedef struct {
    layout_t layout;
    index_t height, width, top, left, row_stride, column_stride;
} planes_t;

#ifdef RHS
INLINE patch_t load_patch(__global const STORED(RHS) *plane, planes_t planes, coords_t tile) {
    patch_t patch;
    UNROLL_FOR(i, 4) UNROLL_FOR(j, 4) {
        const index_t y = 2 * tile.along[DOWN] + i - planes.top, x = 2 * tile.along[ACROSS] + j - planes.left;
        const int present = ((position_t)y < (position_t)planes.height) & ((position_t)x < (position_t)planes.width);
        patch.at[i][j] = present ? UNPACK(RHS, plane[y * planes.row_stride + x * planes.column_stride]) : 0;
    }
    return patch;
}
#endif

#ifdef LHS
INLINE filter_t load_filter(__global const STORED(LHS) *taps, index_t row_stride, index_t column_stride) {
    filter_t filter;
    UNROLL_FOR(i, 3) UNROLL_FOR(j, 3) filter.at[i][j] = UNPACK(LHS, taps[i * row_stride + j * column_stride]);
    return filter;
}
#endif
