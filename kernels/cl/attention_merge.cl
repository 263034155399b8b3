// Merges what a kernel of flash attention has found for each split of the keys. A work-item computes one element of the output.
//
// From the prelude: DTYPE.

typedef struct {
    shape_t shape;
    index_t elements, splits, split_stride;
    // From the start of a row of `partials` to its largest score, which its total weight follows.
    index_t statistics;
    layout_t partials, output;
} args_t;

KERNEL attention_merge(const args_t args, __global const float *restrict partials, __global STORED(DTYPE) *restrict output) {
    if (get_global_id(0) >= args.elements) return;
    const coords_t coords = unravel(get_global_id(0), args.shape);
    __global const float *sums = partials + address_of(coords, args.partials);
    __global const float *statistics = sums + (args.statistics - coords.along[0]);

    float largest = -FLT_MAX, total = 0, sum = 0;
#pragma unroll 8
    for (int split = 0; split < args.splits; split++) largest = fmax(largest, statistics[split * args.split_stride]);
#pragma unroll 8
    for (int split = 0; split < args.splits; split++) {
        const float share = exp(statistics[split * args.split_stride] - largest);
        total += share * statistics[split * args.split_stride + 1];
        sum += share * sums[split * args.split_stride];
    }
    output[address_of(coords, args.output)] = PACK(DTYPE, total == 0 ? 0.0f : sum / total);
}
