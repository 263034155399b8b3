// One pass of a reduction on a CPU, over one axis, where the innermost kept axis is dense. See lib/dense_reduction.cl.
//
// A work-item takes one split of a strip of STRIP vectors of outputs, and `shape` counts those strips. It goes along a
// few lines side by side: a CPU fetches ahead only within a page, and needs several streams to keep up with memory.

#include "lib/dense_reduction.cl"

#define LINES_TOGETHER 8

// Where the vector `number` of the strip that starts at `first` begins.
INLINE index_t vector_start(const args_t *args, index_t first, int number) {
    return LESSER(first + number * LANES, args->length - LANES);
}

KERNEL reduce_across(const args_t args, __global STORED(OUTPUT) *output, __global value_t *split_values,
                     __global int *split_positions FUSED_BUFFERS(memory)) {
    const operands_t operands = FUSED_OPERANDS(memory, args.fused);
    const index_t job = get_global_id(0), target = job % args.jobs, split = job / args.jobs;
    vector_t vector = {unravel_axes(target, args.shape, 1, args.shape.rank), 1, LANES};
    const index_t first = vector.coords.along[1] * (STRIP * LANES), end = LESSER((split + 1) * args.span, args.steps);
    const int vectors = LESSER((args.length - first + LANES - 1) / LANES, STRIP);

    partials_t strip[STRIP];
    for (int number = 0; number < vectors; number++) clear(&strip[number]);
    for (index_t top = split * args.span; top < end; top += LINES_TOGETHER) {
        for (int number = 0; number < vectors; number++) {
            partials_t partials = strip[number];
            vector.coords.along[1] = vector_start(&args, first, number);
            for (index_t line = top; line < LESSER(top + LINES_TOGETHER, end); line++) {
                vector.coords.along[0] = line;
                take_vector(&partials, &operands, vector, 0, line, 0);
            }
            strip[number] = partials;
        }
    }

    const results_t results = {output, split_values, split_positions};
    const index_t line_start = target / args.shape.size[1] * args.length;
    for (int number = 0; number < vectors; number++) {
        const index_t start = vector_start(&args, first, number);
        for (int lane = first + number * LANES - start; lane < LANES; lane++) {
            store_lane(&strip[number], lane, results, args.splits > 1, split * args.outputs, line_start + start + lane);
        }
    }
}
