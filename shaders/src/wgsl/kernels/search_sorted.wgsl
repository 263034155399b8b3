// Binary search for a vector of `values`, in a row of `sorted` that has `args.length` elements, `args.step` apart.
//
// The count of elements that come first is built up from its highest bit. `args.right` is 1 if equal ones are among them.

fn keys_of(values: vec4<VALUE>) -> vec4<KEY> {
    return vec4(order_VALUE(values.x), order_VALUE(values.y), order_VALUE(values.z), order_VALUE(values.w));
}

fn run(group: u32, item: u32) {
    let at = vector_position(group * GROUP + item);
    if at.y >= args.rows {
        return;
    }
    let count = vector_length(at.z);
    let keys = keys_of(load4_values(at, count));
    var before = vec4(0u);
    for (var bit = 1u << firstLeadingBit(args.length); bit > 0u; bit /= 2u) {
        let tried = min(before + bit, vec4(args.length));
        let places = address_sorted(at) + (tried - 1u) * args.step;
        let met = keys_of(vec4(read_sorted(places.x), read_sorted(places.y), read_sorted(places.z), read_sorted(places.w)));
        before = select(before, tried, select(keys > met, keys >= met, args.right == 1u));
    }
    store4_output(at, count, vec4<i32>(before));
}
