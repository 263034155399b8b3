// Direct convolution, for groups with too few filters or positions to fill a tile, such as depthwise ones. An
// invocation computes a vector of positions for FILTERS filters. `lhs` has the weights of each filter in a row.
//
// The channels are the innermost loop, so that what a tap reads is found once for all of them.

alias Sums = array<vec4<VALUE>, FILTERS>;

// Adds the terms of one tap, whose elements of the first channel are at `places` if they are present.
fn add_tap(sums: ptr<function, Sums>, at: vec3<u32>, tap: u32, places: vec4<u32>, are_present: vec4<bool>) {
    let taps = args.kernel_depth * args.kernel_height * args.kernel_width;
    let weights = address_lhs(vec3(at.xy, tap));
    for (var channel = 0u; channel < args.channels; channel++) {
        var values = vec4<VALUE>();
        @unroll for (var lane = 0u; lane < 4u; lane++) {
            if are_present[lane] {
                values[lane] = read_rhs(places[lane] + channel * args.channel_pitch);
            }
        }
        @unroll for (var i = 0u; i < FILTERS; i++) {
            let row = weights + min(i, args.rows - 1u - at.y) * row_stride_lhs();
            sums[i] += read_lhs(row + channel * taps) * values;
        }
    }
}

fn run(group: u32, item: u32) {
    let start = in_box(group * GROUP + item, divide_up(args.rows, FILTERS), divide_up(args.columns, 4u));
    let at = start * vec3(1u, FILTERS, 4u);
    if at.x >= args.outer {
        return;
    }
    var corners: array<vec3<u32>, 4>;
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        corners[lane] = corner_of(at.z + lane);
    }
    let image = image_address(at.x);
    var sums: Sums;
    var tap = vec3(0u);
    for (var line = 0u; line < args.kernel_depth * args.kernel_height; line++) {
        var lines: array<Element, 4>;
        @unroll for (var lane = 0u; lane < 4u; lane++) {
            lines[lane] = element_at(vec3(corners[lane].xy, 0u), tap);
        }
        for (var across = 0u; across < args.kernel_width; across++) {
            var places: vec4<u32>;
            var are_present: vec4<bool>;
            @unroll for (var lane = 0u; lane < 4u; lane++) {
                let in_line = element_at(vec3(0u, 0u, corners[lane].z), vec3(0u, 0u, across));
                places[lane] = image + lines[lane].offset + in_line.offset;
                are_present[lane] = lines[lane].is_present & in_line.is_present;
            }
            add_tap(&sums, at, line * args.kernel_width + across, places, are_present);
        }
        tap = select(vec3(tap.x, tap.y + 1u, 0u), vec3(tap.x + 1u, 0u, 0u), tap.y + 1u == args.kernel_height);
    }
    let count = vector_length(at.z);
    @unroll for (var i = 0u; i < FILTERS; i++) {
        let here = at + vec3(0u, i, 0u);
        if here.y < args.rows {
            store_results(here, count, evaluate(load_inputs(here, count), sums[i]));
        }
    }
}
