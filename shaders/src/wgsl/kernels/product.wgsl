// What the kernels for matrix products share.
//
// The operands come from matrices.wgsl or patches.wgsl: a vector of rows and a vector of columns make
// one term of a block of 4 x 4 results. K may be cut into splits of `args.k_per_split`, each
// of which is `args.batches` of the outer positions.

alias Block = array<vec4<VALUE>, 4>;

fn accumulate(block: Block, left: vec4<VALUE>, right: vec4<VALUE>) -> Block {
    return Block(
        block[0] + left.x * right,
        block[1] + left.y * right,
        block[2] + left.z * right,
        block[3] + left.w * right,
    );
}

fn fetch_lhs(reader: ptr<function, Reader_lhs>, k: u32) -> vec4<VALUE> {
    return load4_lhs(vec3(reader.x, k, reader.y), min(args.rows - reader.y, 4u));
}

// The first k of the split that `outer` belongs to, and the one after its last.
fn k_range(outer: u32) -> vec2<u32> {
    let first = outer / args.batches * args.k_per_split;
    return vec2(first, min(first + args.k_per_split, args.k));
}

// Stores the epilogue of the first row of `block`, and returns the block moved up by a row. A loop
// of this needs only one copy of the epilogue, and no index that would keep sums out of registers.
fn finish_row(block: Block, in_product: vec3<u32>) -> Block {
    if all(in_product < product_shape()) {
        let at = result_position(in_product);
        let count = vector_length(at.z);
        store_results(at, count, evaluate(load_inputs(at, count), block[0]));
    }
    return Block(block[1], block[2], block[3], block[0]);
}
