// The rows that a sort reads, and the tiles that it keeps them in.
//
// From the prelude: what lib/sort_key.cl needs; ITEMS, the elements that a work-item handles at a time; BOUNDED, whether
// the elements are indices. Those are their own keys, except that all outside `0..extent` have the key `extent`.

#include "lib/sort_key.cl"

// Rows lie along axis 0, and are numbered through the other axes.
typedef struct { shape_t shape; layout_t layout; index_t extent, descending; } rows_t;

// The elements that a work-item has in registers.
typedef struct { sort_key keys[ITEMS]; int positions[ITEMS]; } items_t;

// A word is skipped after every 32, so that work-items ITEMS apart meet in no bank of local memory.
#define PADDED(i) ((i) + (uint)(i) / 32)

// Pads the last tile of a row. A stable sort leaves it at the end.
#define PADDING_KEY (~(sort_key)0)

INLINE index_t row_address(rows_t rows, index_t row) {
    return address_of(unravel_axes(row, rows.shape, 1, rows.shape.rank), rows.layout);
}

// Turns a key of the ascending order into one of the order that is wanted, or back.
INLINE sort_key directed(rows_t rows, sort_key key) { return rows.descending ? key ^ ALL_BITS : key; }

// The key at `position` of the row that begins at `address`.
INLINE sort_key key_at(rows_t rows, __global const STORED(DTYPE) *input, index_t address, index_t position) {
    const STORED(DTYPE) element = input[address + position * rows.layout.stride[0]];
#if BOUNDED
    return element >= 0 && element < rows.extent ? element : rows.extent;
#else
    return directed(rows, key_of(element));
#endif
}
