// Matrix products in which each invocation computes one block straight from the factors. This suits
// matrices too small to fill a tile.

fn run(group: u32, item: u32) {
    let blocks = vec2(divide_up(args.rows, 4u), divide_up(args.columns, 4u));
    let index = group * GROUP + item;
    let at = vec3(index / blocks.y / blocks.x, index / blocks.y % blocks.x * 4u, index % blocks.y * 4u);
    if at.x >= args.outer {
        return;
    }
    let range = depths(at.x);
    var block: Block;
    for (var depth = range.x; depth < range.y; depth++) {
        let left = load4_lhs(vec3(at.x, depth, at.y), min(args.rows - at.y, 4u));
        let right = load4_rhs(vec3(at.x, depth, at.z), quad_length(at.z));
        block = accumulate(block, left, right);
    }
    for (var row = 0u; row < 4u; row++) {
        block = finish_row(block, at + vec3(0u, row, 0u));
    }
}
