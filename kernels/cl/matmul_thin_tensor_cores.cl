// The product of a few rows with a large matrix, in f16 or bf16 on NVIDIA's tensor cores. Memory bounds it, so the
// operands go straight from there to the fragments, 16 bytes at a time.
//
// A work-group computes 16 by 16, and its warps take turns along K. A lane's eight neighbours along K are not where a
// fragment has its own, but they are so for both operands, and a dot product takes its terms in any order.
//
// From the prelude: HAS_LOWER_ROWS, whether there are more than 8; LANES, which is 4; and what the files included
// need. Both operands are K-major, in whole and aligned chunks.

#include "lib/gemm/product.cl"
#include "lib/gemm/matmul_args.cl"
#include "lib/nvidia/ptx.cl"

#define WARPS (GROUP / 32)
// The chunks of each line that a lane has in flight.
#define BATCH 4

// Past the last line, the last is read again.
INLINE __global const ushort *line_of(__global const ushort *corner, int line, index_t lines, index_t stride) {
    return corner + LESSER(line + WARP_ROW, lines - 1) * stride;
}

INLINE uint4 load_chunk(__global const ushort *line, int k, int length) {
    return k < length ? *(__global const uint4 *)(line + k) : (uint4)0;
}

INLINE void add_chunks(float sums[4], uint4 upper, uint4 lower, uint4 column) {
    const uint left[2][4] = {{upper.x, lower.x, upper.y, lower.y}, {upper.z, lower.z, upper.w, lower.w}};
    const uint right[2][2] = {{column.x, column.y}, {column.z, column.w}};
    UNROLL_FOR(i, 2) mma(sums, left[i], right[i]);
}

KERNEL matmul_thin_tensor_cores(const args_t args, __global const ushort *restrict lhs,
                                __global const ushort *restrict rhs FUSED_BUFFERS(memory)) {
    __local float4 shared[WARPS][64];
    // Work-groups that read the same columns are neighbours, so that memory is read once.
    coords_t corner = unravel(get_group_id(0), args.shape);
    const position_t tile = corner.along[ROW] * args.shape.size[COLUMN] + corner.along[COLUMN], bands = args.shape.size[ROW];
    corner.along[ROW] = tile % bands * 16;
    corner.along[COLUMN] = tile / bands * 16;
    const int length = k_of_split(args.k, corner);
    __global const ushort *rows[2], *columns[2];
    UNROLL_FOR(i, 2) {
        rows[i] = line_of(lhs + address_of(corner, args.lhs.layout), 8 * i, args.rows - corner.along[ROW],
                          args.lhs.layout.stride[ROW]);
        columns[i] = line_of(rhs + address_of(corner, args.rhs.layout), 8 * i, args.columns - corner.along[COLUMN],
                             args.rhs.layout.stride[COLUMN]);
    }

    float sums[2][4] = {{0}};
#pragma unroll 1
    for (int first = WARP * BATCH * 32; first < length; first += WARPS * BATCH * 32) {
        uint4 left[BATCH][2], right[BATCH][2];
        UNROLL_FOR(step, BATCH) UNROLL_FOR(i, 2) {
            const int k = first + step * 32 + WARP_COLUMN * 4;
            right[step][i] = load_chunk(columns[i], k, length);
            left[step][i] = i == 0 || HAS_LOWER_ROWS ? load_chunk(rows[i], k, length) : (uint4)0;
        }
        UNROLL_FOR(step, BATCH) UNROLL_FOR(i, 2) add_chunks(sums[i], left[step][0], left[step][1], right[step][i]);
    }

    UNROLL_FOR(i, 2) UNROLL_FOR(lower, 2) {
        __local float2 *row = (__local float2 *)&shared[WARP][(WARP_ROW + 8 * lower) * 4];
        row[4 * i + WARP_COLUMN / 2] = (float2)(sums[i][2 * lower], sums[i][2 * lower + 1]);
    }
    SYNC();
    corner.along[ROW] += ITEM / 4;
    corner.along[COLUMN] += ITEM % 4 * LANES;
    const vector_t vector = output_vector(&args, corner);
    if (ITEM >= 64 || corner.along[ROW] >= args.rows || vector.count <= 0) return;
    union { float4 whole; float part[LANES]; } total = {shared[0][ITEM]};
    UNROLL for (int warp = 1; warp < WARPS; warp++) total.whole += shared[warp][ITEM];
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    map_vector(&operands, vector, total.part);
}
