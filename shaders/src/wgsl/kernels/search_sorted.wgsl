// Binary search for a vector of `values`, in a row of `sorted` that has `args.length` elements, `args.step` apart.
//
// The result counts the elements that come first, and `args.right` is 1 if equal ones are among them. Each step halves the
// stretch that is left, whose length is thus the same for every lane.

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
    // The highest key that comes first. It wraps around if there is none.
    let highest = keys - KEY(i32(1u - args.right));
    let line = address_sorted(at);
    var before = vec4(0u);
    for (var left = args.length + 1u; left > 1u; left -= left / 2u) {
        let tried = before + left / 2u;
        let places = tried * args.step + (line - args.step);
        let met = keys_of(vec4(read_sorted(places.x), read_sorted(places.y), read_sorted(places.z), read_sorted(places.w)));
        before = select(before, tried, met <= highest);
    }
    store4_output(at, count, vec4<i32>(select(before, vec4(0u), highest > keys)));
}
