// Writes the elements that indices pick, where a mask of the dtype FLAG allows. See lib/indexed.cl.

#include "lib/indexed.cl"

typedef struct { grid_t grid; indexed_t target; layout_t values, mask; } args_t;

KERNEL scatter(const args_t args, __global element_t *base, __global const stored_index_t *restrict index,
               __global uint *faults, __global const element_t *restrict values, __global const uchar *restrict mask) {
    const indexed_t target = args.target;
    FOR_GRID(number, args.grid, get_global_id(0)) {
        const vector_t vector = grid_vector(args.grid, number);
        stored_index_t indices[LANES];
        element_t elements[LANES];
        uchar wanted[LANES];
        TYPED(load, INDEX)(indices, index, target.index, vector);
        TYPED(load, ELEMENT)(elements, values, args.values, vector);
        TYPED(load, FLAG)(wanted, mask, args.mask, vector);
        FOR_FIRST_LANES(lane, vector.count) {
            const int is_valid = in_range(target, indices[lane]);
            if (wanted[lane] && is_valid) base[picked_address(target, vector, lane, indices[lane])] = elements[lane];
            if (wanted[lane] && !is_valid) report_fault(target, faults);
        }
    }
}
