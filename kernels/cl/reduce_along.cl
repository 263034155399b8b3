// One pass of a reduction on a CPU, where the innermost reduced axis is dense. See lib/dense_reduction.cl.
//
// A work-item takes `jobs_per_item` splits of outputs, and walks each line by line.

#include "lib/dense_reduction.cl"

// Takes in the vectors from `step` up to `end` of the output at `kept`.
INLINE void take_steps(partials_t *partials, const args_t *args, const operands_t *operands, coords_t kept, index_t step, index_t end) {
    while (step < end) {
        vector_t vector = {unravel_axes(step, args->shape, 0, args->first_kept), 0, LANES};
        UNROLL_FOR(axis, RANK) vector.coords.along[axis] += kept.along[axis];
        const index_t first = vector.coords.along[0], count = LESSER(end - step, args->shape.size[0] - first);
        const index_t line_start = step / args->shape.size[0] * args->length, stop = LESSER((first + count) * LANES, args->length);
        index_t begins = first * LANES;
        for (; begins + LANES <= stop; begins += LANES) {
            vector.coords.along[0] = begins;
            take_vector(partials, operands, vector, 0, line_start + begins, 1);
        }
        if (begins < stop) {
            vector.coords.along[0] = stop - LANES;
            take_vector(partials, operands, vector, begins + LANES - stop, line_start + stop - LANES, 1);
        }
        step += count;
    }
}

KERNEL reduce_along(const args_t args, __global STORED(OUTPUT) *output, __global value_t *split_values,
                    __global int *split_positions FUSED_BUFFERS(memory)) {
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    const results_t results = {output, split_values, split_positions};
    const index_t first = get_global_id(0) * args.jobs_per_item;
    for (index_t job = first; job < LESSER(first + args.jobs_per_item, args.jobs * args.splits); job++) {
        const index_t target = job / args.splits, split = job % args.splits;
        const coords_t kept = unravel_axes(target, args.shape, args.first_kept, args.shape.rank);
        partials_t partials;
        clear(&partials);
        take_steps(&partials, &args, &operands, kept, split * args.span, LESSER((split + 1) * args.span, args.steps));
        FOR_LANE_PAIRS(lane, reach) {
            merge(&partials, lane, partials.values[lane + reach], partials.positions[lane + reach]);
        }
        store_lane(&partials, 0, results, args.splits > 1, split * args.outputs, target);
    }
}
