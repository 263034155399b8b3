// From a position in a shape to coordinates, and from those to an address in a layout.
//
// From the prelude: RANK, the most axes that an argument has, and WIDE, whether 32 bits are too few.
// Axes stand innermost first. Loops over them are unrolled, so that these structs stay in registers.

#if WIDE
typedef long index_t;
typedef ulong position_t;
#else
typedef int index_t;
typedef uint position_t;
#endif

typedef struct { index_t rank, size[RANK]; } shape_t;
typedef struct { index_t offset, stride[RANK]; } layout_t;
typedef struct { index_t along[RANK]; } coords_t;

// The coordinates of the element at `position` among the axes from `first` up to `end`; 0 on the others.
INLINE coords_t unravel_axes(position_t position, shape_t shape, int first, int end) {
    coords_t coords;
    UNROLL_FOR(axis, RANK) {
        position_t rest = axis < first ? position : 0;
        if (axis >= first && axis + 1 < end) rest = position / (position_t)shape.size[axis];
        coords.along[axis] = axis < first ? 0 : position - rest * shape.size[axis];
        position = rest;
    }
    return coords;
}

INLINE coords_t unravel(position_t position, shape_t shape) {
    return unravel_axes(position, shape, 0, shape.rank);
}

INLINE index_t address_of(coords_t coords, layout_t layout) {
    index_t address = layout.offset;
    UNROLL_FOR(axis, RANK) address += coords.along[axis] * layout.stride[axis];
    return address;
}

// A sum of masks, because a compiler turns a chain of choices into an index, and the layout then has to
// stand in memory.
INLINE index_t stride_along(layout_t layout, int wanted) {
    index_t stride = 0;
    UNROLL_FOR(axis, RANK) stride |= layout.stride[axis] & -(index_t)(axis == wanted);
    return stride;
}
