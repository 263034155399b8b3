// What the kernels for matrix products share.
//
// The shape comes from matrices.wgsl or images.wgsl, and the operands from matrix_reader.wgsl or im2col.wgsl. A
// vector of rows and a vector of columns make one term of a block of 4 x 4 results. K may be cut into splits of
// `args.k_per_split`, each of which is `args.batches` of the product's outer positions.

// The axis of the results that an operand's lines lie along: they are rows on the left, and columns on the right.
const LINE_AXIS_lhs = 1u;
const LINE_AXIS_rhs = 2u;

// What is on its way from memory. Where an operand GATHERS, only the first `count` elements are real, and the others
// become zeros as they are stored. So no load is behind a branch, or has to be waited for before then.
struct VectorFetch {
    values: vec4<VALUE>,
    count: u32,
}

struct PieceFetch {
    values: Piece,
    count: u32,
}

alias Block = array<vec4<VALUE>, 4>;

fn accumulate(block: Block, left: vec4<VALUE>, right: vec4<VALUE>) -> Block {
    return Block(
        block[0] + left.x * right,
        block[1] + left.y * right,
        block[2] + left.z * right,
        block[3] + left.w * right,
    );
}

// The first k of the split that `outer` belongs to, and the one after its last.
fn k_range(outer: u32) -> vec2<u32> {
    let first = outer / args.batches * args.k_per_split;
    return vec2(first, min(first + args.k_per_split, args.k));
}

// The outer position, the first row and the first column of a group's tile, which has `size` of the last two.
fn tile_corner(group: u32, size: vec2<u32>) -> vec3<u32> {
    let tiles = (product_shape().yz + size - 1u) / size;
    return vec3(group / tiles.y / tiles.x, vec2(group / tiles.y % tiles.x, group % tiles.y) * size);
}

// Stores the epilogue of the first row of `block`, and returns the block moved up by a row. A loop
// of this needs only one copy of the epilogue, and no index that would keep sums out of registers.
fn finish_row(block: Block, at: vec3<u32>, is_inside: bool) -> Block {
    if is_inside {
        let count = vector_length(at.z);
        store_results(at, count, evaluate(load_inputs(at, count), block[0]));
    }
    return Block(block[1], block[2], block[3], block[0]);
}
