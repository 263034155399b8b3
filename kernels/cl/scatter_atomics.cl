// Adds 32-bit integers at their indices by atomics. Such sums are the same in any order.
//
// A work-group takes `span` entries of one line, which has so many `splits`. From the prelude: what lib/scatter_lines.cl
// needs; BINS, which unless it is 0 is at least the extent. A group then keeps a private histogram in local memory, and
// adds that to the target at the end.

#include "lib/scatter_lines.cl"

// The entries whose loads are in flight together.
#define BATCH (CPU_SHAPED ? 1 : 8)

typedef struct { lines_t lines; index_t span, splits; } args_t;

KERNEL scatter_atomics(const args_t args, __global uint *target, __global const STORED(INDEX) *restrict indices,
                       __global const uint *restrict values, __global uint *faults) {
    const lines_t lines = args.lines;
    const line_t line = line_at(lines, (position_t)get_group_id(0) / args.splits);
    const index_t first = (position_t)get_group_id(0) % args.splits * args.span;
    const index_t end = LESSER(first + args.span, lines.shape.size[0]);
#if BINS
    __local uint bins[BINS];
    for (int bin = ITEM; bin < lines.extent; bin += GROUP) bins[bin] = 0;
    SYNC();
#endif
    int is_faulty = 0;
    for (index_t start = first + ITEM; start < end; start += BATCH * GROUP) {
        STORED(INDEX) picked[BATCH];
        uint terms[BATCH];
        UNROLL_FOR(i, BATCH) {
            const index_t entry = LESSER(start + i * GROUP, end - 1);
            picked[i] = indices[line.index + entry * lines.index.stride[0]];
            terms[i] = values[line.values + entry * lines.values.stride[0]];
        }
        UNROLL_FOR(i, BATCH) {
            is_faulty |= !in_range(lines, picked[i]);
            if (start + i * GROUP >= end || !in_range(lines, picked[i])) continue;
#if BINS && GROUP == 1
            bins[picked[i]] += terms[i];
#elif BINS
            // Some GPUs count the increments of one address together, instead of in turn.
            if (terms[i] == 1) atomic_inc(bins + picked[i]);
            else atomic_add(bins + picked[i], terms[i]);
#else
            atomic_add(target + line.target + (index_t)picked[i] * lines.target.stride[0], terms[i]);
#endif
        }
    }
    if (is_faulty) atomic_or(faults + lines.fault, 1u);
#if BINS
    SYNC();
    for (int bin = ITEM; bin < lines.extent; bin += GROUP) {
        if (bins[bin] != 0) atomic_add(target + line.target + bin * lines.target.stride[0], bins[bin]);
    }
#endif
}
