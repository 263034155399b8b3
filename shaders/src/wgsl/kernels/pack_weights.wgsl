// Copies a convolution's weights in the order of im2col.wgsl, with zeros after the last channel and up to `args.k`.
//
// The outer axes of `weight` are the groups and the filters, its rows the taps along two axes, and its columns
// those along the third. An invocation writes one vector of `packed`.

fn run(group: u32, item: u32) {
    let index = group * GROUP + item;
    let k = 4u * index % args.k;
    let outer = 4u * index / args.k;
    if outer >= args.outer {
        return;
    }
    let tap = in_box(k / BLOCK, args.rows, args.columns);
    let channels = tap.x * BLOCK + k % BLOCK + LANES;
    let addresses = address_weight(vec3(outer, tap.yz)) + min(channels, vec4(args.channels - 1u)) * args.channel_pitch;
    var values: vec4<VALUE>;
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        values[lane] = read_weight(addresses[lane]);
    }
    write_vector_packed(index, select(vec4<VALUE>(), values, channels < vec4(args.channels)));
}
