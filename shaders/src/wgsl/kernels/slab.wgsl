// The factor SIDE on its way through workgroup memory, SLAB depths at a time. A depth of a tile is
// QUADS_SIDE quads, and each invocation fetches FETCHES_SIDE of a slab's.
//
// Where TURNS_SIDE is 1, the factor lies along the depth in aligned quads: those are fetched whole
// and turned as they are stored. PADDING keeps such stores off each other's banks.

const PITCH_SIDE = QUADS_SIDE + PADDING;

var<workgroup> slabs_SIDE: array<vec4<VALUE>, STAGES * SLAB * PITCH_SIDE>;

alias Fetched_SIDE = array<vec4<VALUE>, FETCHES_SIDE>;

// Where in a slab an invocation's `fetch`th quad starts: its depth, and its row or column.
// Neighbours fetch along whichever axis lies closer in memory.
fn share_SIDE(item: u32, fetch: u32) -> vec2<u32> {
    if TURNS_SIDE == 1u {
        return vec2(item % (SLAB / 4u) * 4u, item / (SLAB / 4u) + fetch * (4u * GROUP / SLAB));
    }
    const DEPTHS = SLAB / FETCHES_SIDE;
    let depth_major = !ALIGNED_SIDE && args.SIDE_depth_major == 1u;
    let depth = select(item / QUADS_SIDE, item % DEPTHS, depth_major) + fetch * DEPTHS;
    return vec2(depth, 4u * select(item % QUADS_SIDE, item / DEPTHS, depth_major));
}

// `tile` is the outer position, the first row or column, and the number of those in the product.
// A quad past the edge repeats the last one, and feeds only results that are never stored.
fn begin_SIDE(item: u32, tile: vec3<u32>) -> Reader_SIDE {
    return reader_SIDE(tile.x, min(tile.y + share_SIDE(item, 0u).y, (tile.z - 1u) & ~3u));
}

// The slab that starts at `depths.x`, with zeros from `depths.y` on. Where WHOLE_SLABS is 1, a slab
// is either all there or never multiplied, so it needs no zeros.
fn fetch_slab_SIDE(
    reader: ptr<function, Reader_SIDE>,
    item: u32,
    tile: vec3<u32>,
    depths: vec2<u32>,
) -> Fetched_SIDE {
    let first = select(depths.x, min(depths.x, args.depth - SLAB), WHOLE_SLABS == 1u);
    var fetched: Fetched_SIDE;
    for (var fetch = 0u; fetch < FETCHES_SIDE; fetch++) { // unrolled
        let share = share_SIDE(item, fetch);
        if WHOLE_SLABS == 1u || first + share.x < depths.y {
            if TURNS_SIDE == 1u {
                let at = vec3(tile.x, 0u, min(tile.y + share.y, tile.z - 1u));
                fetched[fetch] = read_quad_SIDE(address_SIDE(at) / 4u + (first + share.x) / 4u);
            } else {
                fetched[fetch] = fetch_SIDE(reader, first + share.x);
            }
        }
    }
    return fetched;
}

fn store_tile_SIDE(fetched: Fetched_SIDE, item: u32, stage: u32) {
    for (var fetch = 0u; fetch < FETCHES_SIDE; fetch++) { // unrolled
        let share = share_SIDE(item, fetch);
        let slot = (stage * SLAB + share.x) * PITCH_SIDE + share.y / 4u;
        if TURNS_SIDE == 1u {
            for (var lane = 0u; lane < 4u; lane++) { // unrolled
                slabs_SIDE[slot + lane * PITCH_SIDE][share.y % 4u] = fetched[fetch][lane];
            }
        } else {
            slabs_SIDE[slot] = fetched[fetch];
        }
    }
}
