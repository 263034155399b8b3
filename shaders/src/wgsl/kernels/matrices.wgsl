// A product of matrices, whose results lie as it computes them.

fn product_shape() -> vec3<u32> {
    return vec3(args.outer, args.rows, args.columns);
}

fn result_position(at: vec3<u32>) -> vec3<u32> {
    return at;
}
