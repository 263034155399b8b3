// Loads and stores of vectors. Included once for each dtype in use, with T as that dtype.
//
// `memory` is the start of a buffer, never a pointer into one: alignment is judged by the address.

#define E STORED(T)

// For a vector that is known to be whole, dense and aligned.
INLINE void TYPED(load_dense, T)(E *lanes, __global const E *memory, index_t address) {
#if CPU_SHAPED
    FOR_LANES(lane) lanes[lane] = memory[address + lane];
#else
    union { VECTOR(T) whole; E part[LANES]; } dense;
    dense.whole = *(__global const VECTOR(T) *)(memory + address);
    FOR_LANES(lane) lanes[lane] = dense.part[lane];
#endif
}

INLINE void TYPED(store_dense, T)(const E *lanes, __global E *memory, index_t address) {
#if CPU_SHAPED
    FOR_LANES(lane) memory[address + lane] = lanes[lane];
#else
    union { VECTOR(T) whole; E part[LANES]; } dense;
    FOR_LANES(lane) dense.part[lane] = lanes[lane];
    *(__global VECTOR(T) *)(memory + address) = dense.whole;
#endif
}

// The lanes from `count` on repeat the first.
INLINE void TYPED(load_strided, T)(E *lanes, __global const E *memory, index_t address, index_t stride, int count) {
    if (is_dense(address, stride, count)) {
        TYPED(load_dense, T)(lanes, memory, address);
    } else if (HAS_MASKS && stride == 1) {
        const E first = memory[address];
        FOR_LANES(lane) lanes[lane] = lane < count ? (memory + address)[lane] : first;
    } else {
        const E first = memory[address];
        FOR_LANES(lane) lanes[lane] = first;
        if (stride != 0) FOR_FIRST_LANES(lane, count) lanes[lane] = memory[address + lane * stride];
    }
}

INLINE void TYPED(store_strided, T)(const E *lanes, __global E *memory, index_t address, index_t stride, int count) {
    if (is_dense(address, stride, count)) {
        TYPED(store_dense, T)(lanes, memory, address);
    } else if (HAS_MASKS && stride == 1) {
        FOR_LANES(lane) if (lane < count) (memory + address)[lane] = lanes[lane];
    } else {
        FOR_FIRST_LANES(lane, count) memory[address + lane * stride] = lanes[lane];
    }
}

INLINE void TYPED(load, T)(E *lanes, __global const E *memory, layout_t layout, vector_t vector) {
    TYPED(load_strided, T)(lanes, memory, address_of(vector.coords, layout), stride_along(layout, vector.axis), vector.count);
}

INLINE void TYPED(store, T)(const E *lanes, __global E *memory, layout_t layout, vector_t vector) {
    TYPED(store_strided, T)(lanes, memory, address_of(vector.coords, layout), stride_along(layout, vector.axis), vector.count);
}

// For an input with no buffer, whose elements are their own addresses.
INLINE void TYPED(load_addresses, T)(E *lanes, layout_t layout, vector_t vector) {
    const index_t address = address_of(vector.coords, layout), stride = stride_along(layout, vector.axis);
    FOR_LANES(lane) lanes[lane] = address + lane * stride;
}

#undef E
