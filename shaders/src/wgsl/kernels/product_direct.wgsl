// Matrix products in which each invocation computes one block straight from the operands. This suits
// matrices too small to fill a tile.

fn run(group: u32, item: u32) {
    let shape = product_shape();
    let blocks = (shape.yz + 3u) / 4u;
    let index = group * GROUP + item;
    let band = index / blocks.y;
    let at = vec3(band / blocks.x, band % blocks.x * 4u, index % blocks.y * 4u);
    if at.x >= shape.x {
        return;
    }
    let range = k_range(at.x);
    let left = reader_lhs(vec3(at.x, range.x, at.y));
    let right = reader_rhs(vec3(at.x, range.x, at.z));
    var block: Block;
    for (var k = range.x; k < range.y; k++) {
        block = accumulate(block, fetch_lines_lhs(left, k), fetch_lines_rhs(right, k));
    }
    for (var row = 0u; row < 4u; row++) {
        block = finish_row(block, at + vec3(0u, row, 0u), at.y + row < args.rows);
    }
}
