// From a position in a shape to an address in a layout.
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
typedef struct { index_t along[RANK]; } place_t;

#define FOR_AXES UNROLL for (int axis = 0; axis < RANK; axis++)
#define LESSER(a, b) ((a) < (b) ? (a) : (b))

// The indices of the element at `position` among the axes from `first` up to `end`; 0 on the others.
INLINE place_t place_among(position_t position, shape_t shape, int first, int end) {
    place_t place;
    FOR_AXES {
        position_t rest = axis < first ? position : 0;
        if (axis >= first && axis + 1 < end) rest = position / (position_t)shape.size[axis];
        place.along[axis] = axis < first ? 0 : position - rest * shape.size[axis];
        position = rest;
    }
    return place;
}

INLINE place_t place_at(position_t position, shape_t shape) {
    return place_among(position, shape, 0, shape.rank);
}

INLINE index_t address_of(place_t place, layout_t layout) {
    index_t address = layout.offset;
    FOR_AXES address += place.along[axis] * layout.stride[axis];
    return address;
}

INLINE index_t stride_along(layout_t layout, int wanted) {
    index_t stride = 0;
    FOR_AXES if (axis == wanted) stride = layout.stride[axis];
    return stride;
}
