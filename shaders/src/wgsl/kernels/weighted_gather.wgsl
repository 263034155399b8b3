// Weighted sums of the elements of `source` that `indices` picks. An invocation takes a vector of `output`.
//
// `indices` and `weights` stand at tap 0, and `source` at index 0.

// 0 where the weight is, whatever the element.
fn term(element: VALUE, index: u32, weight: VALUE) -> VALUE {
    return select(opaque_VALUE(select(0.0, element, index < args.extent) * weight), 0.0, is_zero_VALUE(weight));
}

fn run(group: u32, item: u32) {
    let at = vector_position(group * GROUP + item);
    if at.y >= args.rows {
        return;
    }
    let count = vector_length(at.z);
    let lines = address_source(at) + min(LANES, vec4(count - 1u)) * stride_source();
    let first_index = address_indices(at);
    let first_weight = address_weights(at);
    var sum = vec4<VALUE>();
    for (var tap = 0u; tap < args.taps; tap++) {
        let index = vec4<u32>(read4_indices(first_index + tap * args.index_step, stride_indices(), count));
        let weight = read4_weights(first_weight + tap * args.weight_step, stride_weights(), count);
        let places = lines + min(index, vec4(args.extent - 1u)) * args.step;
        var picked: vec4<VALUE>;
        if stride_indices() == 0u {
            picked = read4_source(places.x, stride_source(), count);
        } else {
            picked = vec4(read_source(places.x), read_source(places.y), read_source(places.z), read_source(places.w));
        }
        @unroll for (var lane = 0u; lane < 4u; lane++) {
            sum[lane] += term(picked[lane], index[lane], weight[lane]);
        }
    }
    store4_output(at, count, sum);
}
