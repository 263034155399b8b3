// The operands of a matrix product: `lhs` is [outer, K, rows], `rhs` [outer, K, columns].

fn product_shape() -> vec3<u32> {
    return vec3(args.outer, args.rows, args.columns);
}

fn result_position(at: vec3<u32>) -> vec3<u32> {
    return at;
}

// The outer position, and the row or column.
alias Reader_lhs = vec2<u32>;
alias Reader_rhs = vec2<u32>;

fn reader_lhs(outer: u32, row: u32) -> Reader_lhs {
    return vec2(outer, row);
}

fn reader_rhs(outer: u32, column: u32) -> Reader_rhs {
    return vec2(outer, column);
}

fn fetch_rhs(reader: ptr<function, Reader_rhs>, k: u32) -> vec4<VALUE> {
    return load4_rhs(vec3(reader.x, k, reader.y), vector_length(reader.y));
}
