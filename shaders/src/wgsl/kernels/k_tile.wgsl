// The operand SIDE on its way through workgroup memory, TILE_K along K at a time. One k of a tile is
// VECTORS_SIDE vectors, and each invocation fetches FETCHES_SIDE of a K tile's.
//
// Where TRANSPOSES_SIDE is 1, vectors are fetched along K, and transposed as they are stored. PADDING keeps
// such stores off each other's banks. They are stores of components, so unless the device has those, the K tiles
// are an array of elements: IN_ELEMENTS_SIDE is then 1.

const PITCH_SIDE = VECTORS_SIDE + PADDING;

var<workgroup> k_tiles_SIDE: array<vec4<VALUE>, STAGES * TILE_K * PITCH_SIDE>;
var<workgroup> k_tile_elements_SIDE: array<VALUE, 4u * STAGES * TILE_K * PITCH_SIDE>;

fn tile_vector_SIDE(slot: u32) -> vec4<VALUE> {
    @if IN_ELEMENTS_SIDE {
        var vector: vec4<VALUE>;
        @unroll for (var lane = 0u; lane < 4u; lane++) {
            vector[lane] = k_tile_elements_SIDE[4u * slot + lane];
        }
        return vector;
    } @else {
        return k_tiles_SIDE[slot];
    }
}

alias Fetched_SIDE = array<VectorFetch, FETCHES_SIDE>;

// Where in a K tile an invocation's `fetch`th vector starts: its k, and its line.
// Neighbours fetch along whichever axis lies closer in memory, or if the operand GATHERS, across the lines.
fn share_SIDE(item: u32, fetch: u32) -> vec2<u32> {
    @if TRANSPOSES_SIDE {
        const LINES = 4u * VECTORS_SIDE;
        if GATHERS_SIDE {
            return vec2(4u * (item / LINES + fetch * (GROUP / LINES)), item % LINES);
        }
        return vec2(item % (TILE_K / 4u) * 4u, item / (TILE_K / 4u) + fetch * (4u * GROUP / TILE_K));
    } @else {
        const K_PER_FETCH = TILE_K / FETCHES_SIDE;
        let k_major = !ALIGNED_SIDE && args.SIDE_k_major == 1u;
        let k = select(item / VECTORS_SIDE, item % K_PER_FETCH, k_major) + fetch * K_PER_FETCH;
        return vec2(k, 4u * select(item % VECTORS_SIDE, item / K_PER_FETCH, k_major));
    }
}

// `tile` is the outer position and the first line. A vector past the edge repeats the last one, and feeds only
// results that are never stored.
fn begin_SIDE(item: u32, tile: vec2<u32>, first_k: u32) -> Reader_SIDE {
    let share = share_SIDE(item, 0u);
    let last = (product_shape()[LINE_AXIS_SIDE] - 1u) & select(~3u, ~0u, TRANSPOSES_SIDE == 1u);
    return reader_SIDE(vec3(tile.x, first_k + share.x, min(tile.y + share.y, last)));
}

// The K tile that starts at `k_range.x`, with zeros from `k_range.y` on. Where WHOLE_K_TILES is 1, a K tile
// is either all there or never multiplied, so it needs no zeros.
fn fetch_k_tile_SIDE(
    reader: ptr<function, Reader_SIDE>,
    item: u32,
    first_line: u32,
    k_range: vec2<u32>,
) -> Fetched_SIDE {
    let first = select(k_range.x, min(k_range.x, args.k - TILE_K), WHOLE_K_TILES == 1u);
    var fetched: Fetched_SIDE;
    @unroll for (var fetch = 0u; fetch < FETCHES_SIDE; fetch++) {
        let share = share_SIDE(item, fetch);
        if WHOLE_K_TILES == 1u || first + share.x < k_range.y {
            @if TRANSPOSES_SIDE {
                let line = min(first_line + share.y, product_shape()[LINE_AXIS_SIDE] - 1u);
                fetched[fetch] = fetch_ks_SIDE(reader, first + share.x, line);
            } @else {
                fetched[fetch].values = fetch_lines_SIDE(*reader, first + share.x);
            }
        }
    }
    return fetched;
}

fn store_tile_SIDE(fetched: Fetched_SIDE, item: u32, stage: u32) {
    @unroll for (var fetch = 0u; fetch < FETCHES_SIDE; fetch++) {
        let share = share_SIDE(item, fetch);
        let start = (stage * TILE_K + share.x) * PITCH_SIDE;
        let values = select(vec4<VALUE>(), fetched[fetch].values, LANES < vec4(select(4u, fetched[fetch].count, GATHERS_SIDE)));
        @if TRANSPOSES_SIDE {
            @unroll for (var k = 0u; k < 4u; k++) {
                @if IN_ELEMENTS_SIDE {
                    k_tile_elements_SIDE[4u * (start + k * PITCH_SIDE) + share.y] = values[k];
                } @else {
                    k_tiles_SIDE[start + share.y / 4u + k * PITCH_SIDE][share.y % 4u] = values[k];
                }
            }
        } @else {
            k_tiles_SIDE[start + share.y / 4u] = values;
        }
    }
}
