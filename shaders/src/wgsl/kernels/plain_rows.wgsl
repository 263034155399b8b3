// What blocks.wgsl provides, for weights that are floats in aligned rows.

const QUADS = 2u;
const SPAN = 4u * QUADS;

alias Span = array<vec4<f32>, 2>;

fn fetch_span(row: u32, number: u32) -> Span {
    let first = row / 4u + 2u * number;
    return Span(read_vector_weight(first), read_vector_weight(first + 1u));
}

fn weights_of(span: Span, quad: u32) -> vec4<f32> {
    return select(span[0], span[1], quad == 1u);
}
