// Reads the matrix NAME of a group's head, which has `size` rows and columns. What lies outside it is 0.
//
// A fetch repeats the last row or column instead, so that no load is behind a branch or has to be waited for. The zeros
// are put in as it is stored.

var<private> head_NAME: u32;

fn begin_NAME(head: u32) {
    head_NAME = address_NAME(vec3(head, 0u, 0u));
}

fn fetch_vector_NAME(at: vec2<u32>, size: vec2<u32>) -> vec4<f32> {
    let inside = min(at, (size - 1u) & vec2(~0u, ~3u));
    let address = head_NAME + inside.x * row_stride_NAME() + inside.y * stride_NAME();
    return read4_NAME(address, stride_NAME(), min(size.y - inside.y, 4u));
}

// Here the matrix is bound as pairs of f16, in rows of aligned pieces.
fn fetch_piece_NAME(at: vec2<u32>, size: vec2<u32>) -> vec4<u32> {
    let inside = min(at, size - 1u);
    return read_vector_NAME((head_NAME + inside.x * row_stride_NAME()) / 4u + inside.y / 8u);
}
