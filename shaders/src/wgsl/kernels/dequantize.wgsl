// The weights of a quantized matrix. An invocation writes one span of `output`.

fn run(group: u32, item: u32) {
    let spans = args.columns / SPAN;
    let index = group * GROUP + item;
    let at = vec3(0u, index / spans, index % spans * SPAN);
    if at.y >= args.rows {
        return;
    }
    let span = fetch_span(address_weight(at), index % spans);
    @unroll for (var quad = 0u; quad < 8u; quad++) {
        store4_output(at + vec3(0u, 0u, quad * 4u), 4u, weights_of(span, quad));
    }
}
