// An operand of 32 or 64 bits, where MEMORY is an array of vec4<VALUE>.

fn read_NAME(address: u32) -> VALUE {
    return MEMORY[address / 4u][address % 4u];
}

fn read_vector_NAME(vector: u32) -> vec4<VALUE> {
    return MEMORY[vector];
}

fn write_NAME(address: u32, value: VALUE) {
    MEMORY[address / 4u][address % 4u] = value;
}

fn write_vector_NAME(vector: u32, values: vec4<VALUE>) {
    MEMORY[vector] = values;
}
