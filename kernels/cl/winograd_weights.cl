// Transforms each 3 x 3 filter g of a channel into G g G^T. See lib/winograd.cl.
//
// A work-item takes one, and `shape` counts them. From the prelude: LHS, the weights' dtype.

#include "lib/winograd.cl"

typedef struct { shape_t shape; index_t filters, row_stride, column_stride, point_stride; layout_t weight, points; } args_t;

INLINE float4 transform(float a, float b, float c) {
    const float ends = 0.5f * a + 0.5f * c;
    return (float4)(a, ends + 0.5f * b, ends - 0.5f * b, c);
}

INLINE void store_points(__global float *points, index_t stride, float4 row) {
    points[0] = row.x;
    points[stride] = row.y;
    points[2 * stride] = row.z;
    points[3 * stride] = row.w;
}

KERNEL winograd_weights(const args_t args, __global const STORED(LHS) *restrict weight, __global float *restrict points) {
    if (get_global_id(0) >= args.filters) return;
    const coords_t coords = unravel(get_global_id(0), args.shape);
    weight += address_of(coords, args.weight);
    float taps[3][3];
    UNROLL_FOR(i, 3) UNROLL_FOR(j, 3) taps[i][j] = UNPACK(LHS, weight[i * args.row_stride + j * args.column_stride]);
    float4 columns[3];
    UNROLL_FOR(j, 3) columns[j] = transform(taps[0][j], taps[1][j], taps[2][j]);

    points += address_of(coords, args.points);
    const index_t stride = args.point_stride;
    store_points(points, stride, transform(columns[0].x, columns[1].x, columns[2].x));
    store_points(points + 4 * stride, stride, transform(columns[0].y, columns[1].y, columns[2].y));
    store_points(points + 8 * stride, stride, transform(columns[0].z, columns[1].z, columns[2].z));
    store_points(points + 12 * stride, stride, transform(columns[0].w, columns[1].w, columns[2].w));

    float smallest = INFINITY;
    UNROLL_FOR(i, 3) UNROLL_FOR(j, 3) smallest = fmin(smallest, fabs(taps[i][j]));
    points[BOUND_POINT * stride] = smallest;
}
