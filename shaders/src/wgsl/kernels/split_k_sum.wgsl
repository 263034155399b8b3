// Adds up the `args.splits` partial products of a split-K GEMM, in order, and stores the epilogue of that. They
// lie `args.split_stride` apart. An invocation computes one vector, as in map.wgsl.

fn run(group: u32, item: u32) {
    let at = tile_position(group, item);
    if at.y >= args.rows || at.z >= args.columns {
        return;
    }
    let count = vector_length(at.z);
    let inputs = load_inputs(at, count);
    var sums = vec4<VALUE>();
    // Four loads are in flight together.
    for (var first = 0u; first < args.splits; first += 4u) {
        @unroll for (var i = 0u; i < 4u; i++) {
            let address = address_partials(at) + min(first + i, args.splits - 1u) * args.split_stride;
            sums += select(vec4<VALUE>(), read_vector_partials(address / 4u), first + i < args.splits);
        }
    }
    store_results(at, count, evaluate(inputs, sums));
}
