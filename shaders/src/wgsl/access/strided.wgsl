// How kernels read and write the operand NAME, whose elements are computed as VALUE.
//
// A vector is `count` elements, from 1 to 4, that lie `stride` apart. Addresses wrap, so a stride may
// be negative. One that fills an aligned vec4 of memory takes one wide access: that is decided here,
// so no layout needs a shader of its own. A large launch may know it beforehand, or that every vector
// repeats one element. Lanes past `count` read as any value.

fn read4_NAME(first: u32, stride: u32, count: u32) -> vec4<VALUE> {
    if REPEATED_NAME {
        return vec4(read_NAME(first));
    }
    if ALIGNED_NAME || (stride == 1u && first % 4u == 0u) {
        return read_vector_NAME(first / 4u);
    }
    let at = first + min(LANES, vec4(count - 1u)) * stride;
    return vec4(read_NAME(at.x), read_NAME(at.y), read_NAME(at.z), read_NAME(at.w));
}

fn write4_NAME(first: u32, stride: u32, count: u32, values: vec4<VALUE>) {
    if (ALIGNED_NAME || (stride == 1u && first % 4u == 0u)) && count == 4u {
        write_vector_NAME(first / 4u, values);
        return;
    }
    var rest = values;
    for (var lane = 0u; lane < count; lane++) {
        write_NAME(first + lane * stride, rest.x);
        rest = rest.yzwx;
    }
}

fn load_NAME(at: vec3<u32>) -> VALUE {
    return read_NAME(address_NAME(at));
}

fn store_NAME(at: vec3<u32>, value: VALUE) {
    write_NAME(address_NAME(at), value);
}

fn load4_NAME(at: vec3<u32>, count: u32) -> vec4<VALUE> {
    return read4_NAME(address_NAME(at), stride_NAME(), count);
}

fn store4_NAME(at: vec3<u32>, count: u32, values: vec4<VALUE>) {
    write4_NAME(address_NAME(at), stride_NAME(), count, values);
}
