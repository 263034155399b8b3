// Which element of an image each tap of a convolution reads, for each position of the output.
//
// The results are [groups, images, filters, positions], and `rhs` has the lowest address of each image. Where
// DILATED is 1, the image has zeros between its elements.

// A position in a box with these two last sizes, as its three indices.
fn in_box(position: u32, height: u32, width: u32) -> vec3<u32> {
    return vec3(position / width / height, position / width % height, position % width);
}

// The place that the first tap reads. One before the input's start wraps, and so lies past its end.
fn corner_of(position: u32) -> vec3<u32> {
    return in_box(position, args.output_height, args.output_width) * vec3(args.stride_0, args.stride_1, args.stride_2)
        - vec3(args.padding_0, args.padding_1, args.padding_2);
}

fn image_address(outer: u32) -> u32 {
    return address_rhs(vec3(outer, 0u, 0u)) + args.image_start;
}

// What a tap reads of a channel: an element so far from the channel's first, or else a zero.
struct Element {
    is_present: bool,
    offset: u32,
}

fn element_at(corner: vec3<u32>, tap: vec3<u32>) -> Element {
    var place = corner + tap * vec3(args.dilation_0, args.dilation_1, args.dilation_2);
    var is_present = all(place < vec3(args.places_0, args.places_1, args.places_2));
    @if DILATED {
        let apart = vec3(args.input_dilation_0, args.input_dilation_1, args.input_dilation_2);
        is_present = is_present && all(place % apart == vec3(0u));
        place /= apart;
    }
    return Element(is_present, dot(place, vec3(args.pitch_0, args.pitch_1, args.pitch_2)));
}
