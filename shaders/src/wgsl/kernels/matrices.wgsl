// The factors of a matrix product: `lhs` is [outer, depth, rows], `rhs` [outer, depth, columns].

fn product_shape() -> vec3<u32> {
    return vec3(args.outer, args.rows, args.columns);
}

fn result_position(at: vec3<u32>) -> vec3<u32> {
    return at;
}

fn fetch_left(outer: u32, depth: u32, row: u32) -> vec4<VALUE> {
    return load4_lhs(vec3(outer, depth, row), min(args.rows - row, 4u));
}

struct Reader {
    outer: u32,
    column: u32,
}

fn reader_of(outer: u32, column: u32) -> Reader {
    return Reader(outer, column);
}

fn fetch_right(reader: ptr<function, Reader>, depth: u32) -> vec4<VALUE> {
    return load4_rhs(vec3(reader.outer, depth, reader.column), quad_length(reader.column));
}
