// Merges what attention_decode.wgsl has found for `args.splits` ranges of the keys, which lie `args.split_stride`
// apart in `partials`. An invocation computes one vector of the output, whose outer axes end with the queries.

fn run(group: u32, item: u32) {
    let vectors = divide_up(args.columns, 4u);
    let index = group * GROUP + item;
    let at = vec3(index / vectors, 0u, index % vectors * 4u);
    if at.x >= args.outer {
        return;
    }
    let row = address_partials(vec3(at.x, 0u, 0u)) / 4u;
    let stride = args.split_stride / 4u;

    var top = read_vector_partials(row + vectors).x;
    for (var split = 1u; split < args.splits; split++) {
        top = max(top, read_vector_partials(row + split * stride + vectors).x);
    }
    var total = 0.0f;
    var mix = vec4<f32>();
    for (var split = 0u; split < args.splits; split++) {
        let statistics = read_vector_partials(row + split * stride + vectors);
        let fading = exp_not_positive_f32(statistics.x - top);
        total += fading * statistics.y;
        mix += fading * read_vector_partials(row + split * stride + at.z / 4u);
    }
    store4_output(at, vector_length(at.z), mix * select(div_f32(1.0, total), 0.0, is_zero_f32(total)));
}
