// The f16 operand SIDE on its way through workgroup memory, in STAGES of LINES_SIDE lines by TILE_K.
//
// It moves in pieces of eight elements, of which each invocation fetches FETCHES_SIDE. Those lie along K
// where K_MAJOR_SIDE is 1, and else across the lines. A K tile keeps that order, with
// a piece of padding after each row of pieces so that those start in different banks.

const PIECES_SIDE = select(LINES_SIDE, TILE_K, K_MAJOR_SIDE == 1u) / 8u;
const PITCH_SIDE = 2u * (PIECES_SIDE + 1u);
const STAGE_SIDE = LINES_SIDE * TILE_K / 8u / PIECES_SIDE * PITCH_SIDE;

var<workgroup> k_tiles_SIDE: array<vec4<f16>, STAGES * STAGE_SIDE>;

alias Fetched_SIDE = array<PieceFetch, FETCHES_SIDE>;

// Turns a k and a line into a row of pieces and a place in it, and back.
fn as_stored_SIDE(at: vec2<u32>) -> vec2<u32> {
    return select(at, at.yx, K_MAJOR_SIDE == 1u);
}

fn slot_SIDE(stage: u32, k: u32, line: u32) -> u32 {
    let stored = as_stored_SIDE(vec2(k, line));
    return stage * STAGE_SIDE + stored.x * PITCH_SIDE + stored.y / 4u;
}

// Where in a K tile an invocation's `fetch`th piece starts: its k, and its line.
fn share_SIDE(item: u32, fetch: u32) -> vec2<u32> {
    if GATHERS_SIDE {
        return vec2(8u * (item / LINES_SIDE + fetch * (GROUP / LINES_SIDE)), item % LINES_SIDE);
    }
    let row = item / PIECES_SIDE + fetch * (GROUP / PIECES_SIDE);
    return as_stored_SIDE(vec2(row, item % PIECES_SIDE * 8u));
}

// `tile` is the outer position and the first line. A piece past the edge repeats the last one.
fn begin_SIDE(item: u32, tile: vec2<u32>, first_k: u32) -> Reader_SIDE {
    let share = share_SIDE(item, 0u);
    return reader_SIDE(vec3(tile.x, first_k + share.x, min(tile.y + share.y, product_shape()[LINE_AXIS_SIDE] - 1u)));
}

// The K tile that starts at `k_range.x`, with zeros from `k_range.y` on, as in k_tile.wgsl.
fn fetch_k_tile_SIDE(
    reader: ptr<function, Reader_SIDE>,
    item: u32,
    first_line: u32,
    k_range: vec2<u32>,
) -> Fetched_SIDE {
    let first = select(k_range.x, min(k_range.x, args.k - TILE_K), WHOLE_K_TILES == 1u);
    var fetched: Fetched_SIDE;
    @unroll for (var fetch = 0u; fetch < FETCHES_SIDE; fetch++) {
        let at = vec2(first, first_line) + share_SIDE(item, fetch);
        if WHOLE_K_TILES == 1u || at.x < k_range.y {
            fetched[fetch] = fetch_piece_SIDE(reader, at.x, min(at.y, product_shape()[LINE_AXIS_SIDE] - 1u));
        }
    }
    return fetched;
}

fn store_tile_SIDE(fetched: Fetched_SIDE, item: u32, stage: u32) {
    @unroll for (var fetch = 0u; fetch < FETCHES_SIDE; fetch++) {
        let share = share_SIDE(item, fetch);
        let slot = slot_SIDE(stage, share.x, share.y);
        let count = vec4(select(8u, fetched[fetch].count, GATHERS_SIDE));
        k_tiles_SIDE[slot] = select(vec4<f16>(), fetched[fetch].values.low, LANES < count);
        k_tiles_SIDE[slot + 1u] = select(vec4<f16>(), fetched[fetch].values.high, LANES + 4u < count);
    }
}
