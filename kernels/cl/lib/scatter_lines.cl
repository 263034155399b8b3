// The lines of a scatter that takes its entries as they come, without a sort.
//
// Lines lie along axis 0, and are numbered through the other axes. From the prelude: INDEX, the indices' dtype.

// `shape` is that of the index. Each line has a value for each entry.
typedef struct { shape_t shape; layout_t target, index, values; index_t extent, fault; } lines_t;

// Where a line begins in each operand.
typedef struct { index_t target, index, values; } line_t;

INLINE line_t line_at(lines_t lines, position_t number) {
    const coords_t coords = unravel_axes(number, lines.shape, 1, lines.shape.rank);
    const line_t line = {address_of(coords, lines.target), address_of(coords, lines.index), address_of(coords, lines.values)};
    return line;
}

INLINE int in_range(lines_t lines, STORED(INDEX) index) { return index >= 0 && index < lines.extent; }
