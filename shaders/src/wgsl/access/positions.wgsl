// An operand without memory, whose elements are their own addresses, counted from `origin_NAME`.

fn read4_NAME(first: u32, stride: u32, count: u32) -> vec4<VALUE> {
    return origin_NAME() + vec4<VALUE>(first + LANES * stride);
}
