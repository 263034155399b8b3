// Adds up the partial products of a split-K GEMM, in order, and applies the epilogue.
//
// A work-item takes one vector of a row. The partial rows are padded to whole vectors, so that the loop
// has no branch and its loads overlap. From the prelude: what lib/gemm/product.cl needs.

#include "lib/gemm/product.cl"

typedef struct { grid_t grid; int splits; layout_t partial; fused_args_t fused; } args_t;

KERNEL split_k_sum(const args_t args, __global const sum_t *restrict partial FUSED_BUFFERS(memory)) {
    if (get_global_id(0) >= args.grid.vectors) return;
    const vector_t vector = grid_vector(args.grid, get_global_id(0));

    sum_t sums[LANES], next[LANES];
    FOR_LANES(lane) sums[lane] = 0;
#if !CPU_SHAPED
#pragma unroll 8
#endif
    for (int split = 0; split < args.splits; split++) {
        TYPED(load_dense, SUM)(next, partial, address_of(vector.coords, args.partial) + split * args.partial.stride[SPLIT]);
        FOR_LANES(lane) sums[lane] = OF(add, SUM)(sums[lane], next[lane]);
    }
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    map_vector(&operands, vector, sums);
}
