// SpMM: a CSR matrix times a dense one whose rows are long enough to be read as vectors.
//
// Work-items cover the result as those of map.cl do. Each walks the entries of its row, and adds up the
// vectors of the dense rows that they pick.
//
// From the prelude: DTYPE, LANES and STEPS.

#include "lib/sparse.cl"

typedef struct { grid_t grid; csr_t matrix; layout_t dense; } args_t;

KERNEL sparse_vectors(const args_t args, __global const int *restrict offsets, __global const int *restrict indices,
                      __global const value_t *restrict values, __global const value_t *restrict dense,
                      __global value_t *restrict output) {
    offsets += args.matrix.offsets_start;
    indices += args.matrix.indices_start;
    FOR_GRID(number, args.grid, get_global_id(0)) {
        const vector_t vector = grid_vector(args.grid, number);
        const index_t row = vector.coords.along[1], column = vector.coords.along[0];
        const index_t first = args.dense.offset + column * args.dense.stride[0];

        value_t sums[LANES], picked[LANES];
        FOR_LANES(lane) sums[lane] = 0;
        for (index_t entry = offsets[row], end = offsets[row + 1]; entry < end; entry++) {
            const value_t value = element_of(values, args.matrix.values, entry);
            const index_t address = first + indices[entry] * args.dense.stride[1];
            TYPED(load_strided, DTYPE)(picked, dense, address, args.dense.stride[0], vector.count);
            FOR_LANES(lane) sums[lane] += value * picked[lane];
        }
        TYPED(store_strided, DTYPE)(sums, output, row * args.grid.length + column, 1, vector.count);
    }
}
