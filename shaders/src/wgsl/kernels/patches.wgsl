// The operands of a convolution, as those of a matrix product for each group.
//
// The results are [groups, batch, filters, positions]. The product's rows are the filters; its
// columns are the positions of image after image, each padded to whole vectors; and its K is the
// channels of tap after tap. `lhs` has the weights in that order. The patches of `rhs` are never
// stored: their addresses are worked out whenever K reaches another tap.

fn image_columns() -> u32 {
    return divide_up(args.columns, 4u) * 4u;
}

fn product_shape() -> vec3<u32> {
    return vec3(args.outer / args.images, args.rows, args.images * image_columns());
}

fn result_position(at: vec3<u32>) -> vec3<u32> {
    return vec3(at.x * args.images + at.z / image_columns(), at.y, at.z % image_columns());
}

// The outer position, and the row.
alias Reader_lhs = vec2<u32>;

fn reader_lhs(group: u32, row: u32) -> Reader_lhs {
    return vec2(group * args.images, row);
}

// No binding is long enough to have this address.
const PADDING_ADDRESS = 0xFFFFFFFFu;

struct Reader_rhs {
    outer: u32,
    position: u32,
    // The ks of the tap whose `addresses` these are, in channel 0, end here.
    tap_end: u32,
    addresses: vec4<u32>,
}

fn reader_rhs(group: u32, column: u32) -> Reader_rhs {
    let at = result_position(vec3(group, 0u, column));
    return Reader_rhs(at.x, at.z, 0u, vec4<u32>());
}

// A position in a box with these two last sizes, as its three indices.
fn in_box(position: u32, height: u32, width: u32) -> vec3<u32> {
    return vec3(position / width / height, position / width % height, position % width);
}

// A place before the input's start wraps, and so lies past its end.
fn patch_address(outer: u32, position: u32, tap: vec3<u32>) -> u32 {
    var place = in_box(position, args.output_height, args.output_width)
        * vec3(args.stride_0, args.stride_1, args.stride_2)
        + tap * vec3(args.dilation_0, args.dilation_1, args.dilation_2)
        - vec3(args.padding_0, args.padding_1, args.padding_2);
    var present = all(place < vec3(args.places_0, args.places_1, args.places_2));
    if SPREAD == 1u {
        let spread = vec3(args.spread_0, args.spread_1, args.spread_2);
        present = present && all(place % spread == vec3(0u));
        place /= spread;
    }
    let offset = args.image_start + dot(place, vec3(args.pitch_0, args.pitch_1, args.pitch_2));
    return select(PADDING_ADDRESS, address_rhs(vec3(outer, 0u, 0u)) + offset, present);
}

// The ks must come in rising order.
fn fetch_rhs(reader: ptr<function, Reader_rhs>, k: u32) -> vec4<VALUE> {
    if k >= reader.tap_end {
        let number = k / args.channels;
        let tap = in_box(number, args.kernel_height, args.kernel_width);
        reader.tap_end = (number + 1u) * args.channels;
        for (var lane = 0u; lane < 4u; lane++) {
            let address = patch_address(reader.outer, reader.position + lane, tap);
            reader.addresses = vec4(reader.addresses.yzw, address);
        }
    }
    let offset = (k + args.channels - reader.tap_end) * args.channel_pitch;
    var values = vec4<VALUE>();
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        if reader.addresses[lane] != PADDING_ADDRESS {
            values[lane] = read_rhs(reader.addresses[lane] + offset);
        }
    }
    return values;
}
