// Folds a line's entries into the target one after another, which is how a CPU does it best. A work-item takes `each`
// of the `count` lines.
//
// From the prelude: what lib/scatter_lines.cl and lib/fold.cl need. DTYPE is its own arithmetic type.

#include "lib/fold.cl"
#include "lib/scatter_lines.cl"

typedef struct { lines_t lines; index_t each, count; } args_t;

KERNEL scatter_serial(const args_t args, __global value_t *target, __global const STORED(INDEX) *restrict indices,
                      __global const value_t *restrict values, __global uint *faults) {
    const lines_t lines = args.lines;
    const index_t first = get_global_id(0) * args.each;
    for (index_t number = first; number < LESSER(first + args.each, args.count); number++) {
        const line_t line = line_at(lines, number);
        for (index_t entry = 0; entry < lines.shape.size[0]; entry++) {
            const STORED(INDEX) index = indices[line.index + entry * lines.index.stride[0]];
            if (!in_range(lines, index)) {
                atomic_or(faults + lines.fault, 1u);
                continue;
            }
            __global value_t *element = target + line.target + (index_t)index * lines.target.stride[0];
            *element = combine(values[line.values + entry * lines.values.stride[0]], *element);
        }
    }
}
