// A GEMM on the tensor cores of NVIDIA's compute capability 9.0. A work-group computes one tile of one split of K.
// An operand's rows start at multiples of 16 bytes, and TF32 ones are K-major.
//
// From the prelude: what the files included need.

#include "lib/gemm/product.cl"
#include "lib/gemm/matmul_args.cl"
#include "lib/nvidia/hopper.cl"

INLINE void start_k_tiles(uint stage, source_t left, source_t right, int done, int length, int are_whole) {
    start_k_tile(stage, TILE_ROWS, LHS_K_MAJOR, left, done, length - done, are_whole);
    start_k_tile(stage + TILE_ROWS * 128, TILE_COLUMNS, RHS_K_MAJOR, right, done, length - done, are_whole);
}

INLINE void start_stage(__local uint4 *shared, int step, source_t left, source_t right, int length) {
    const int done = step * TILE_K;
    if (done + TILE_K <= length && left.lines == TILE_ROWS && right.lines == TILE_COLUMNS) {
        start_k_tiles(stage_of(shared, step), left, right, done, length, true);
    } else if (done < length) {
        start_k_tiles(stage_of(shared, step), left, right, done, length, false);
    }
    commit_copies();
}

KERNEL matmul_hopper(const args_t args, __global const STORED(LHS) *restrict lhs,
                     __global const STORED(RHS) *restrict rhs FUSED_BUFFERS(memory)) {
    __local uint4 shared[STAGES * STAGE_BYTES / 16] __attribute__((aligned(1024)));
    const coords_t corner = banded_corner(args.shape);
    const int length = k_of_split(args.k, corner);
    const source_t left = {lhs + address_of(corner, args.lhs.layout), args.lhs.layout.stride[ROW],
                           args.lhs.k_stride, LESSER(args.rows - corner.along[ROW], TILE_ROWS)};
    const source_t right = {rhs + address_of(corner, args.rhs.layout), args.rhs.layout.stride[COLUMN],
                            args.rhs.k_stride, LESSER(args.columns - corner.along[COLUMN], TILE_COLUMNS)};

    tile_t tile = {{0}};
    UNROLL_FOR(step, AHEAD) start_stage(shared, step, left, right, length);
#pragma unroll 1
    for (int step = 0; step * TILE_K < length; step++) {
        begin_step(&tile, stage_of(shared, step));
        start_stage(shared, step + AHEAD, left, right, length);
        end_step();
    }
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    store_tile(&tile, (__local float *)shared, corner, &args, &operands);
}
