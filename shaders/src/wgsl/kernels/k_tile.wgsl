// The operand SIDE on its way through workgroup memory, TILE_K along K at a time. One k of a tile is
// VECTORS_SIDE vectors, and each invocation fetches FETCHES_SIDE of a K tile's.
//
// Where TRANSPOSES_SIDE is 1, the operand lies along K in aligned vectors: those are fetched whole
// and transposed as they are stored. PADDING keeps such stores off each other's banks.

const PITCH_SIDE = VECTORS_SIDE + PADDING;

var<workgroup> k_tiles_SIDE: array<vec4<VALUE>, STAGES * TILE_K * PITCH_SIDE>;

alias Fetched_SIDE = array<vec4<VALUE>, FETCHES_SIDE>;

// Where in a K tile an invocation's `fetch`th vector starts: its k, and its row or column.
// Neighbours fetch along whichever axis lies closer in memory.
fn share_SIDE(item: u32, fetch: u32) -> vec2<u32> {
    if TRANSPOSES_SIDE == 1u {
        return vec2(item % (TILE_K / 4u) * 4u, item / (TILE_K / 4u) + fetch * (4u * GROUP / TILE_K));
    }
    const K_PER_FETCH = TILE_K / FETCHES_SIDE;
    let k_major = !ALIGNED_SIDE && args.SIDE_k_major == 1u;
    let k = select(item / VECTORS_SIDE, item % K_PER_FETCH, k_major) + fetch * K_PER_FETCH;
    return vec2(k, 4u * select(item % VECTORS_SIDE, item / K_PER_FETCH, k_major));
}

// `tile` is the outer position, the first row or column, and the number of those in the product.
// A vector past the edge repeats the last one, and feeds only results that are never stored.
fn begin_SIDE(item: u32, tile: vec3<u32>) -> Reader_SIDE {
    return reader_SIDE(tile.x, min(tile.y + share_SIDE(item, 0u).y, (tile.z - 1u) & ~3u));
}

// The K tile that starts at `k_range.x`, with zeros from `k_range.y` on. Where WHOLE_K_TILES is 1, a K tile
// is either all there or never multiplied, so it needs no zeros.
fn fetch_k_tile_SIDE(
    reader: ptr<function, Reader_SIDE>,
    item: u32,
    tile: vec3<u32>,
    k_range: vec2<u32>,
) -> Fetched_SIDE {
    let first = select(k_range.x, min(k_range.x, args.k - TILE_K), WHOLE_K_TILES == 1u);
    var fetched: Fetched_SIDE;
    @unroll for (var fetch = 0u; fetch < FETCHES_SIDE; fetch++) {
        let share = share_SIDE(item, fetch);
        if WHOLE_K_TILES == 1u || first + share.x < k_range.y {
            if TRANSPOSES_SIDE == 1u {
                let at = vec3(tile.x, 0u, min(tile.y + share.y, tile.z - 1u));
                fetched[fetch] = read_vector_SIDE(address_SIDE(at) / 4u + (first + share.x) / 4u);
            } else {
                fetched[fetch] = fetch_SIDE(reader, first + share.x);
            }
        }
    }
    return fetched;
}

fn store_tile_SIDE(fetched: Fetched_SIDE, item: u32, stage: u32) {
    @unroll for (var fetch = 0u; fetch < FETCHES_SIDE; fetch++) {
        let share = share_SIDE(item, fetch);
        let slot = (stage * TILE_K + share.x) * PITCH_SIDE + share.y / 4u;
        if TRANSPOSES_SIDE == 1u {
            @unroll for (var lane = 0u; lane < 4u; lane++) {
                k_tiles_SIDE[slot + lane * PITCH_SIDE][share.y % 4u] = fetched[fetch][lane];
            }
        } else {
            k_tiles_SIDE[slot] = fetched[fetch];
        }
    }
}
