// Elements that are picked by indices, for gather and scatter.
//
// Work-items map to vectors as in map.cl. From the prelude: STEPS; ELEMENT, any dtype of the elements'
// width, since only bits move; INDEX, the indices' dtype.

typedef STORED(ELEMENT) element_t;
typedef STORED(INDEX) stored_index_t;

// An index picks the element `step` times so far from where `base` points, and is below `extent`. If it is
// not, the word number `fault` is set.
typedef struct { layout_t base; index_t step, extent; layout_t index; index_t fault; } indexed_t;

INLINE int in_range(indexed_t indexed, stored_index_t index) { return index >= 0 && index < indexed.extent; }

INLINE index_t picked_address(indexed_t indexed, vector_t vector, int lane, stored_index_t index) {
    return address_of(vector.coords, indexed.base) + lane * indexed.base.stride[0] + (index_t)index * indexed.step;
}

// Many work-items may report the same fault at once.
INLINE void report_fault(indexed_t indexed, __global uint *faults) { atomic_or(faults + indexed.fault, 1u); }
