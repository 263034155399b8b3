// The right operand of a convolution by implicit GEMM: the im2col matrix, which is never stored.
//
// Its K goes through blocks of BLOCK channels, the taps of each block, and the channels of the block;
// pack_weights.wgsl puts `lhs` in that order. So one address and one test serve a whole fetch. An invocation stays
// with one column, and each of its fetches is FETCH_STEP taps after the one before.

const GATHERS_rhs = true;

// A number of taps as its digits: the block, and the tap along each axis.
fn digits_of(taps: u32) -> vec4<u32> {
    let tap = in_box(taps, args.kernel_height, args.kernel_width);
    return vec4(tap.x / args.kernel_depth, tap.x % args.kernel_depth, tap.yz);
}

struct Reader_rhs {
    image: u32,
    corner: vec3<u32>,
    digits: vec4<u32>,
    step: vec4<u32>,
}

fn reader_rhs(at: vec3<u32>) -> Reader_rhs {
    let result = result_position(vec3(at.x, 0u, at.z));
    return Reader_rhs(image_address(result.x), corner_of(result.z), digits_of(at.y / BLOCK), digits_of(FETCH_STEP));
}

// The address of the reader's next fetch, and how many of its channels hold elements. If none does, it is some
// address in the image.
fn next_fetch(reader: ptr<function, Reader_rhs>) -> vec2<u32> {
    let channel = reader.digits.x * BLOCK;
    let element = element_at(reader.corner, reader.digits.yzw);
    var digits = reader.digits + reader.step;
    if digits.w >= args.kernel_width {
        digits += vec4(0u, 0u, 1u, 0u - args.kernel_width);
    }
    if digits.z >= args.kernel_height {
        digits += vec4(0u, 1u, 0u - args.kernel_height, 0u);
    }
    if digits.y >= args.kernel_depth {
        digits += vec4(1u, 0u - args.kernel_depth, 0u, 0u);
    }
    reader.digits = digits;
    let is_present = element.is_present && channel < args.channels;
    let offset = element.offset + channel * args.channel_pitch;
    return select(vec2(reader.image, 0u), vec2(reader.image + offset, args.channels - channel), is_present);
}

// Where WHOLE_BLOCKS is 1, the channels are a multiple of BLOCK.
fn channel_address(fetch: vec2<u32>, lane: u32) -> u32 {
    return fetch.x + select(0u, lane * args.channel_pitch, WHOLE_BLOCKS == 1u || lane < fetch.y);
}

fn fetch_count(fetch: vec2<u32>) -> u32 {
    return select(fetch.y, select(0u, BLOCK, fetch.y > 0u), WHOLE_BLOCKS == 1u);
}

fn fetch_ks_rhs(reader: ptr<function, Reader_rhs>, k: u32, line: u32) -> VectorFetch {
    let fetch = next_fetch(reader);
    var values: vec4<VALUE>;
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        values[lane] = read_rhs(channel_address(fetch, lane));
    }
    return VectorFetch(values, fetch_count(fetch));
}

// Here `rhs` is an array of f16.
fn fetch_piece_rhs(reader: ptr<function, Reader_rhs>, k: u32, line: u32) -> PieceFetch {
    let fetch = next_fetch(reader);
    var piece: Piece;
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        piece.low[lane] = rhs[channel_address(fetch, lane)];
        piece.high[lane] = rhs[channel_address(fetch, lane + 4u)];
    }
    return PieceFetch(piece, fetch_count(fetch));
}
