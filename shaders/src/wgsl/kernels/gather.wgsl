// Reads the elements of `base` that `indices` picks into `output`. One out of range reads as 0.
//
// An invocation takes a vector, whose loads are in flight together.

fn run(group: u32, item: u32) {
    let at = tile_position(group, item);
    if at.y >= args.rows || at.z >= args.columns {
        return;
    }
    let count = vector_length(at.z);
    let index = checked_indices(at, count);
    let is_bound = index - args.first < vec4(args.window);
    let lines = address_base(at) + min(LANES, vec4(count - 1u)) * stride_base();
    let places = lines + select(vec4(0u), index - args.first, is_bound) * args.index_stride;
    var values: vec4<VALUE>;
    if stride_indices() == 0u {
        // Whole rows are picked, as from a table of embeddings.
        values = read4_base(places.x, stride_base(), count);
    } else {
        values = vec4(read_base(places.x), read_base(places.y), read_base(places.z), read_base(places.w));
    }
    values = select(vec4<VALUE>(), values, is_bound);

    let is_own = is_bound | (index == vec4(args.extent));
    if all(is_own) {
        store4_output(at, count, values);
        return;
    }
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        if lane < count && is_own[lane] {
            store_output(at + vec3(0u, 0u, lane), values[lane]);
        }
    }
}
