// An optional operand that is not there: it reads as 0, and writing it does nothing.

fn address_NAME(at: vec3<u32>) -> u32 {
    return 0u;
}

fn stride_NAME() -> u32 {
    return 0u;
}

fn row_stride_NAME() -> u32 {
    return 0u;
}

fn read_NAME(address: u32) -> VALUE {
    return VALUE(0);
}

fn read4_NAME(first: u32, stride: u32, count: u32) -> vec4<VALUE> {
    return vec4<VALUE>();
}

fn write_NAME(address: u32, value: VALUE) {}

fn write4_NAME(first: u32, stride: u32, count: u32, values: vec4<VALUE>) {}
