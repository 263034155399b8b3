// Reads the elements that indices pick. See lib/indexed.cl.

#include "lib/indexed.cl"

typedef struct { grid_t grid; indexed_t source; layout_t output; } args_t;

// A CPU checks a whole vector at once, and then has a loop without branches.
INLINE int all_in_range(indexed_t source, const stored_index_t indices[LANES]) {
    int faulty = 0;
    FOR_LANES(lane) faulty |= !in_range(source, indices[lane]);
    return !faulty;
}

KERNEL gather(const args_t args, __global const element_t *base, __global const stored_index_t *restrict index,
              __global uint *faults, __global element_t *restrict output) {
    const indexed_t source = args.source;
    FOR_GRID(number, args.grid, get_global_id(0)) {
        const vector_t vector = grid_vector(args.grid, number);
        stored_index_t indices[LANES];
        element_t elements[LANES];
        TYPED(load, INDEX)(indices, index, source.index, vector);
        if (source.index.stride[0] == 0 && in_range(source, indices[0])) {
            // One index for the whole vector, as in a row of an embedding table.
            const index_t first = picked_address(source, vector, 0, indices[0]);
            TYPED(load_strided, ELEMENT)(elements, base, first, source.base.stride[0], vector.count);
        } else if (CPU_SHAPED && all_in_range(source, indices)) {
            __global const element_t *first = base + address_of(vector.coords, source.base);
            FOR_FIRST_LANES(lane, vector.count) {
                elements[lane] = first[lane * source.base.stride[0] + (index_t)indices[lane] * source.step];
            }
        } else {
            int faulty = 0;
            FOR_FIRST_LANES(lane, vector.count) {
                const int is_valid = in_range(source, indices[lane]);
                elements[lane] = is_valid ? base[picked_address(source, vector, lane, indices[lane])] : 0;
                faulty |= !is_valid;
            }
            if (faulty) report_fault(source, faults);
        }
        TYPED(store, ELEMENT)(elements, output, args.output, vector);
    }
}
