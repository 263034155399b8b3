// The f16 operand SIDE on its way through workgroup memory, in two stages of TILE_K along K.
//
// It is bound as u32, and moves in aligned pieces of eight elements. Those lie along K
// where K_MAJOR_SIDE is 1, and else along the rows or columns. A K tile keeps that order, with
// a piece of padding after each line so that lines start in different banks.

const PIECES_SIDE = select(TILE, TILE_K, K_MAJOR_SIDE == 1u) / 8u;
const PITCH_SIDE = 2u * (PIECES_SIDE + 1u);
const STAGE_SIDE = TILE * TILE_K / 8u / PIECES_SIDE * PITCH_SIDE;

var<workgroup> k_tiles_SIDE: array<vec4<f16>, 2u * STAGE_SIDE>;

// Turns a k and a row or column into a line and a place in it, and back.
fn as_stored_SIDE(at: vec2<u32>) -> vec2<u32> {
    return select(at, at.yx, K_MAJOR_SIDE == 1u);
}

fn slot_SIDE(stage: u32, k: u32, across: u32) -> u32 {
    let stored = as_stored_SIDE(vec2(k, across));
    return stage * STAGE_SIDE + stored.x * PITCH_SIDE + stored.y / 4u;
}

fn share_SIDE(item: u32, fetch: u32) -> vec2<u32> {
    let line = item / PIECES_SIDE + fetch * (GROUP / PIECES_SIDE);
    return as_stored_SIDE(vec2(line, item % PIECES_SIDE * 8u));
}

// The K tile that starts at `k_range.x`, with zeros from `k_range.y` on. `tile` is the outer position,
// the first row or column, and the number of those. A piece past the edge repeats the last one.
fn fetch_k_tile_SIDE(item: u32, tile: vec3<u32>, k_range: vec2<u32>) -> array<vec4<u32>, 2> {
    var fetched: array<vec4<u32>, 2>;
    @unroll for (var fetch = 0u; fetch < 2u; fetch++) {
        let share = share_SIDE(item, fetch);
        if k_range.x + share.x < k_range.y {
            let across = min(tile.y + share.y, tile.z - 1u);
            let stored = as_stored_SIDE(vec2(k_range.x + share.x, across));
            let line = address_SIDE(vec3(tile.x, stored.x, 0u));
            fetched[fetch] = read_vector_SIDE(line / 4u + stored.y / 8u);
        }
    }
    return fetched;
}

fn store_tile_SIDE(fetched: array<vec4<u32>, 2>, item: u32, stage: u32) {
    @unroll for (var fetch = 0u; fetch < 2u; fetch++) {
        let share = share_SIDE(item, fetch);
        let slot = slot_SIDE(stage, share.x, share.y);
        k_tiles_SIDE[slot] = bitcast<vec4<f16>>(fetched[fetch].xy);
        k_tiles_SIDE[slot + 1u] = bitcast<vec4<f16>>(fetched[fetch].zw);
    }
}
