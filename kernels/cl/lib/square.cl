// Squares of LANES by LANES elements over axes 0 and 1, for map_transposed.cl. Included once for each
// dtype in use, with T as that dtype.

// Loads `rows` vectors from `first` on: by rows, or by columns if those are dense.
INLINE void TYPED(load_square, T)(STORED(T) (*square)[LANES], __global const STORED(T) *memory,
                                  layout_t layout, vector_t first, int rows) {
    const int by_columns = layout.stride[1] == 1;
    const int lines = by_columns ? first.count : rows, count = by_columns ? rows : first.count;
    const index_t pitch = by_columns ? layout.stride[0] : layout.stride[1], stride = by_columns ? 1 : layout.stride[0];
    UNROLL_FOR(line, LANES) {
        const index_t address = address_of(first.coords, layout) + LESSER(line, lines - 1) * pitch;
        TYPED(load_strided, T)(square[line], memory, address, stride, count);
    }
}

INLINE void TYPED(square_row, T)(STORED(T) *lanes, STORED(T) (*square)[LANES], layout_t layout, int row) {
    FOR_LANES(lane) lanes[lane] = layout.stride[1] == 1 ? square[lane][row] : square[row][lane];
}
