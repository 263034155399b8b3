// Direct convolution, for groups with too few filters or positions to fill a tile, such as depthwise ones. An
// invocation computes a vector of positions for one filter. `lhs` has the weights of each filter in a row.

fn run(group: u32, item: u32) {
    let start = in_box(group * GROUP + item, args.rows, divide_up(args.columns, 4u));
    let at = start * vec3(1u, 1u, 4u);
    if at.x >= args.outer {
        return;
    }
    var corners: array<vec3<u32>, 4>;
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        corners[lane] = corner_of(at.z + lane);
    }
    var channel = image_address(at.x);
    var tap = vec3(0u);
    var sums = vec4<VALUE>();
    for (var k = 0u; k < args.k; k++) {
        var values = vec4<VALUE>();
        @unroll for (var lane = 0u; lane < 4u; lane++) {
            let element = element_at(corners[lane], tap);
            if element.is_present {
                values[lane] = read_rhs(channel + element.offset);
            }
        }
        sums += load_lhs(vec3(at.xy, k)) * values;

        let wraps = tap + 1u == vec3(args.kernel_depth, args.kernel_height, args.kernel_width);
        let moves = vec3(all(wraps.yz), wraps.z, true);
        tap = select(tap, select(tap + 1u, vec3(0u), wraps), moves);
        channel += select(0u, args.channel_pitch, all(wraps));
    }
    let count = vector_length(at.z);
    store_results(at, count, evaluate(load_inputs(at, count), sums));
}
