// An operand of DTYPE, which has SIZE bits, 8 or 16. `word_NAME` reads a word of MEMORY.
//
// Where the operand is written, the words are atomic, so that an invocation can change part of one
// while its neighbours change the rest. The result does not depend on their order.

fn read_NAME(address: u32) -> VALUE {
    const PER_WORD = 32u / SIZE;
    return decode_DTYPE(word_NAME(address / PER_WORD) >> (address % PER_WORD * SIZE));
}

fn read_vector_NAME(vector: u32) -> vec4<VALUE> {
    var words = vec2(word_NAME(vector * (SIZE / 8u)));
    if SIZE == 16u {
        words.y = word_NAME(vector * 2u + 1u);
    }
    let lanes = words.xxyy >> (LANES * SIZE % 32u);
    return vec4(
        decode_DTYPE(lanes.x),
        decode_DTYPE(lanes.y),
        decode_DTYPE(lanes.z),
        decode_DTYPE(lanes.w),
    );
}

fn write_NAME(address: u32, value: VALUE) {
    const PER_WORD = 32u / SIZE;
    let shift = address % PER_WORD * SIZE;
    atomicAnd(&MEMORY[address / PER_WORD], ~(((1u << SIZE) - 1u) << shift));
    atomicOr(&MEMORY[address / PER_WORD], encode_DTYPE(value) << shift);
}

fn write_vector_NAME(vector: u32, values: vec4<VALUE>) {
    let lower = encode_DTYPE(values.x) | (encode_DTYPE(values.y) << SIZE);
    let upper = encode_DTYPE(values.z) | (encode_DTYPE(values.w) << SIZE);
    if SIZE == 16u {
        atomicStore(&MEMORY[vector * 2u], lower);
        atomicStore(&MEMORY[vector * 2u + 1u], upper);
    } else {
        atomicStore(&MEMORY[vector], lower | (upper << 16u));
    }
}
