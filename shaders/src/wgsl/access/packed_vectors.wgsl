// What changes in packed.wgsl for an operand of 16 bits whose MEMORY is an array of vectors, as two words each.
// It is only read, or else written in vectors that are all whole and aligned.

fn word_NAME(word: u32) -> u32 {
    return MEMORY[word / 2u][word % 2u];
}

fn two_words_NAME(vector: u32) -> vec2<u32> {
    return MEMORY[vector];
}

fn write4_NAME(first: u32, stride: u32, count: u32, values: vec4<VALUE>) {
    MEMORY[first / 4u] = encoded_pairs_NAME(values);
}
