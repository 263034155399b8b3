// What the kernels of Winograd's F(2 x 2, 3 x 3) share. Each tile of 2 x 2 outputs reads a patch of 4 x 4 inputs. Patches
// and filters are transformed into 16 points each, a GEMM for each point sums their products over the channels, and the
// 16 sums are transformed into the tile. That takes 16 multiplications for each channel, where 36 would be direct.
//
// A 17th point gives a lower bound on the sizes of each output's terms, by which winograd_output.cl judges its accuracy:
// it is the smallest weight of a filter, and the smallest sum of sizes among the four windows of a patch.
//
// The axes of a kernel over tiles are those below. Transformed tensors are f32, and their layouts are of point 0.

enum { ACROSS, DOWN, IMAGE, LINE, CONV_GROUP };
enum { BOUND_POINT = 16 };

// Each image's planes, and how they are padded. The layout is over the kernel's axes, but leads to a plane's start.
typedef struct {
    layout_t layout;
    index_t height, width, top, left, row_stride, column_stride;
} planes_t;

#ifdef RHS
// The element at `y` and `x` of a plane with its padding.
INLINE float padded_element(__global const STORED(RHS) *plane, planes_t planes, index_t y, index_t x) {
    y -= planes.top;
    x -= planes.left;
    const int present = ((position_t)y < (position_t)planes.height) & ((position_t)x < (position_t)planes.width);
    return present ? UNPACK(RHS, plane[y * planes.row_stride + x * planes.column_stride]) : 0;
}
#endif
