// An operand of DTYPE, which has SIZE bits, 8 or 16. `word_NAME` reads a word of MEMORY.
//
// Where the operand is written, the words are atomic, so that an invocation can change part of one
// while its neighbours change the rest. The result does not depend on their order.

fn read_NAME(address: u32) -> VALUE {
    const PER_WORD = 32u / SIZE;
    return decode_DTYPE(word_NAME(address / PER_WORD) >> (address % PER_WORD * SIZE));
}

fn two_words_NAME(vector: u32) -> vec2<u32> {
    if SIZE == 16u {
        return vec2(word_NAME(vector * 2u), word_NAME(vector * 2u + 1u));
    }
    return vec2(word_NAME(vector));
}

fn read_vector_NAME(vector: u32) -> vec4<VALUE> {
    let words = two_words_NAME(vector);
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

fn encoded_pairs_NAME(values: vec4<VALUE>) -> vec2<u32> {
    let even = vec2(encode_DTYPE(values.x), encode_DTYPE(values.z));
    return even | (vec2(encode_DTYPE(values.y), encode_DTYPE(values.w)) << vec2(SIZE));
}

fn write_vector_NAME(vector: u32, values: vec4<VALUE>) {
    let pairs = encoded_pairs_NAME(values);
    if SIZE == 16u {
        atomicStore(&MEMORY[vector * 2u], pairs.x);
        atomicStore(&MEMORY[vector * 2u + 1u], pairs.y);
    } else {
        atomicStore(&MEMORY[vector], pairs.x | (pairs.y << 16u));
    }
}
