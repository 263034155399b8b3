// An operand of 32 or 64 bits, where MEMORY is an array of VALUE. This is for kernels that move single
// elements, and for outputs on devices that may rewrite a whole vector to change one component.

fn read_NAME(address: u32) -> VALUE {
    return MEMORY[address];
}

fn read_vector_NAME(vector: u32) -> vec4<VALUE> {
    let at = vector * 4u + LANES;
    return vec4(MEMORY[at.x], MEMORY[at.y], MEMORY[at.z], MEMORY[at.w]);
}

fn write_NAME(address: u32, value: VALUE) {
    MEMORY[address] = value;
}

fn write_vector_NAME(vector: u32, values: vec4<VALUE>) {
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        MEMORY[vector * 4u + lane] = values[lane];
    }
}
