// A matrix product in which tiles would not pay, such as a GEMV or many tiny matrices. Memory bounds it.
//
// A team computes one dot product, with vectors along K; or, if ACROSS, a vector of LANES neighbouring
// ones. `shape` counts the teams, which take one split of K each.
//
// From the prelude: ACROSS; DENSE, whether every vector of `rhs` (and of `lhs`, along K) is whole and
// dense, so that the loop has no branch; and what lib/gemm/product.cl needs.

#include "lib/gemm/product.cl"
#include "lib/exchange.cl"

// The outputs of a team, and what one step takes of K.
#define RESULTS (ACROSS ? LANES : 1)
#define K_PER_STEP (ACROSS ? 1 : LANES)

typedef struct {
    shape_t shape;
    index_t columns, jobs;
    team_t team;
    split_k_t k;
    matrices_t lhs, rhs;
    fused_args_t fused;
} args_t;

// Adds the products at `k` for the outputs `vector`, whose split of K ends at `end`.
INLINE void take_step(const args_t *args, __global const STORED(LHS) *lhs, __global const STORED(RHS) *rhs,
                      vector_t vector, int k, int end, sum_t sums[LANES]) {
    const index_t lhs_address = address_of(vector.coords, args->lhs.layout) + k * args->lhs.k_stride;
    const index_t rhs_address = address_of(vector.coords, args->rhs.layout) + k * args->rhs.k_stride;
    STORED(RHS) right[LANES];
#if ACROSS
    const sum_t left = UNPACK(LHS, lhs[lhs_address]);
    if (DENSE) TYPED(load_dense, RHS)(right, rhs, rhs_address);
    else TYPED(load_strided, RHS)(right, rhs, rhs_address, args->rhs.layout.stride[COLUMN], vector.count);
    FOR_LANES(lane) sums[lane] = OF(multiply_add, SUM)(left, UNPACK(RHS, right[lane]), sums[lane]);
#else
    const int terms = DENSE ? LANES : LESSER(end - k, LANES);
    STORED(LHS) left[LANES];
    if (DENSE) {
        TYPED(load_dense, LHS)(left, lhs, lhs_address);
        TYPED(load_dense, RHS)(right, rhs, rhs_address);
    } else {
        TYPED(load_strided, LHS)(left, lhs, lhs_address, args->lhs.k_stride, terms);
        TYPED(load_strided, RHS)(right, rhs, rhs_address, args->rhs.k_stride, terms);
    }
    FOR_LANES(lane) {
        const sum_t more = OF(multiply_add, SUM)(UNPACK(LHS, left[lane]), UNPACK(RHS, right[lane]), sums[lane]);
        sums[lane] = lane < terms ? more : sums[lane];
    }
#endif
}

// A CPU fetches ahead only within a page, so it keeps up with memory only if it reads several rows side by side.
#define ROWS_TOGETHER 8

// As many calls of `take_step` do, where the vectors are DENSE and ACROSS.
INLINE void take_rows(const args_t *args, __global const STORED(LHS) *lhs, __global const STORED(RHS) *rhs, coords_t coords,
                      int k, sum_t sums[LANES]) {
    sum_t left[ROWS_TOGETHER];
    UNROLL_FOR(row, ROWS_TOGETHER) left[row] = UNPACK(LHS, lhs[address_of(coords, args->lhs.layout) + (k + row) * args->lhs.k_stride]);
    rhs += address_of(coords, args->rhs.layout) + k * args->rhs.k_stride;
    FOR_LANES(lane) UNROLL_FOR(row, ROWS_TOGETHER) {
        sums[lane] = OF(multiply_add, SUM)(left[row], UNPACK(RHS, (rhs + row * args->rhs.k_stride)[lane]), sums[lane]);
    }
}

KERNEL matmul_dots(const args_t args, __global const STORED(LHS) *restrict lhs,
                   __global const STORED(RHS) *restrict rhs FUSED_BUFFERS(memory)) {
    const team_t team = args.team;
    const position_t job = job_of(team);
    vector_t vector = {unravel(job, args.shape), COLUMN};
    vector.coords.along[COLUMN] *= RESULTS;
    vector.count = ACROSS ? LESSER(args.columns - vector.coords.along[COLUMN], LANES) : 1;
    const int end = job < args.jobs ? k_of_split(args.k, vector.coords) : 0, stride = K_PER_STEP * team.size;

    sum_t sums[LANES];
    FOR_LANES(lane) sums[lane] = 0;
    int k = member_of(team) * K_PER_STEP;
#if DENSE && !CPU_SHAPED
    // With four steps between two checks of the end, their loads are in flight together.
#pragma unroll 1
    while (k + 3 * stride < end) {
        UNROLL for (int i = 0; i < 4; i++, k += stride) take_step(&args, lhs, rhs, vector, k, end, sums);
    }
#pragma unroll 1
#elif DENSE && ACROSS
    for (; k + ROWS_TOGETHER <= end; k += ROWS_TOGETHER) take_rows(&args, lhs, rhs, vector.coords, k, sums);
#endif
    for (; k < end; k += stride) take_step(&args, lhs, rhs, vector, k, end, sums);

    if (!ACROSS) FOR_LANE_PAIRS(lane, reach) sums[lane] = OF(add, SUM)(sums[lane], sums[lane + reach]);
#if SUBGROUP
    FOR_ROUNDS(reach, team) sums[0] = OF(add, SUM)(sums[0], OF(shuffle, SUM)(sums[0], partner_lane(reach)));
#elif THROUGH_LOCAL_MEMORY
    __local sum_t shared[RESULTS][GROUP];
    UNROLL_FOR(lane, RESULTS) shared[lane][ITEM] = sums[lane];
    FOR_ROUNDS(reach, team) {
        SYNC();
        if (member_of(team) < reach) UNROLL_FOR(lane, RESULTS) {
            shared[lane][ITEM] = sums[lane] = OF(add, SUM)(sums[lane], shared[lane][partner_of(team, reach)]);
        }
    }
#endif
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    if (job < args.jobs && member_of(team) == 0) map_vector(&operands, vector, sums);
}
