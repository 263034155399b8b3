// Reads the operand SIDE of a product from matrices of [K, lines]. For `fetch_piece_SIDE` they are bound as pairs
// of f16 along their last axis, and are [lines, K] if K_MAJOR_SIDE is 1.

const GATHERS_SIDE = false;

struct Reader_SIDE {
    // The address of the matrix.
    start: u32,
    // The line of the first fetch in that matrix, and what turns any line of the product into such.
    line: u32,
    shift: u32,
}

// `at` is the product's outer position, and the k and the line of the first fetch.
fn reader_SIDE(at: vec3<u32>) -> Reader_SIDE {
    var place = vec3(at.x, 0u, 0u);
    place[LINE_AXIS_SIDE] = at.z;
    place = result_position(place);
    return Reader_SIDE(address_SIDE(vec3(place.x, 0u, 0u)), place[LINE_AXIS_SIDE], place[LINE_AXIS_SIDE] - at.z);
}

// One k of the reader's line and the next three.
fn fetch_lines_SIDE(reader: Reader_SIDE, k: u32) -> vec4<VALUE> {
    let count = min(vec3(0u, args.rows, args.columns)[LINE_AXIS_SIDE] - reader.line, 4u);
    return read4_SIDE(reader.start + reader.line * stride_SIDE() + k * row_stride_SIDE(), stride_SIDE(), count);
}

// Four ks of a line, which are an aligned vector.
fn fetch_ks_SIDE(reader: ptr<function, Reader_SIDE>, k: u32, line: u32) -> VectorFetch {
    return VectorFetch(read_vector_SIDE((reader.start + (line + reader.shift) * stride_SIDE()) / 4u + k / 4u), 4u);
}

// The aligned piece that holds this element.
fn fetch_piece_SIDE(reader: ptr<function, Reader_SIDE>, k: u32, line: u32) -> PieceFetch {
    let stored = as_stored_SIDE(vec2(k, line + reader.shift));
    return PieceFetch(piece_of(read_vector_SIDE((reader.start + stored.x * row_stride_SIDE()) / 4u + stored.y / 8u)), 8u);
}
