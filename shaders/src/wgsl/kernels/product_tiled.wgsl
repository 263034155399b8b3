// Matrix products in which a group computes a square tile, and each of its 16 x 16 invocations
// BLOCKS x BLOCKS blocks of that.
//
// The factors pass through workgroup memory SLAB depths at a time, one quad of each per invocation.
// The next slab is fetched while this one is multiplied, and with two STAGES a slab takes a single
// barrier. PADDING keeps the stores of a depth-major fetch off each other's banks.

const TILE_QUADS = 16u * BLOCKS;
const PITCH = TILE_QUADS + PADDING;

var<workgroup> left_slabs: array<vec4<VALUE>, STAGES * SLAB * PITCH>;
var<workgroup> right_slabs: array<vec4<VALUE>, STAGES * SLAB * PITCH>;

// The quad of each slab that an invocation fetches.
struct Share {
    depth: u32,
    start: u32,
    slot: u32,
}

// Neighbours fetch along whichever axis lies closer in memory. A quad past the edge repeats the
// last one, and feeds only results that are never stored.
fn share_of(item: u32, depth_major: u32, tile_start: u32, size: u32) -> Share {
    let depth = select(item / TILE_QUADS, item % SLAB, depth_major == 1u);
    let quad = select(item % TILE_QUADS, item / SLAB, depth_major == 1u);
    let start = min(tile_start + quad * 4u, (size - 1u) & ~3u);
    return Share(depth, start, depth * PITCH + quad);
}

fn run(group: u32, item: u32) {
    let size = product_shape().yz;
    let tiles = (size + 4u * TILE_QUADS - 1u) / (4u * TILE_QUADS);
    let outer = group / tiles.y / tiles.x;
    let corner = vec2(group / tiles.y % tiles.x, group % tiles.y) * 4u * TILE_QUADS;
    let left = share_of(item, args.lhs_depth_major, corner.x, size.x);
    let right = share_of(item, args.rhs_depth_major, corner.y, size.y);
    let range = depths(outer);
    var reader = reader_of(outer, right.start);

    // Each 32 neighbours cover 4 x 8 blocks, so that they read few different quads.
    let down = item / 64u * 4u + item % 32u / 8u;
    let across = item / 32u % 2u * 8u + item % 8u;
    var blocks: array<Block, BLOCKS * BLOCKS>;

    var next_left = vec4<VALUE>();
    var next_right = vec4<VALUE>();
    if range.x + left.depth < range.y {
        next_left = fetch_left(outer, range.x + left.depth, left.start);
    }
    if range.x + right.depth < range.y {
        next_right = fetch_right(&reader, range.x + right.depth);
    }
    var stage = 0u;
    for (var done = range.x + SLAB; done < range.y + SLAB; done += SLAB) {
        left_slabs[stage + left.slot] = next_left;
        right_slabs[stage + right.slot] = next_right;
        workgroupBarrier();

        next_left = vec4<VALUE>();
        next_right = vec4<VALUE>();
        if done + left.depth < range.y {
            next_left = fetch_left(outer, done + left.depth, left.start);
        }
        if done + right.depth < range.y {
            next_right = fetch_right(&reader, done + right.depth);
        }

        for (var depth = 0u; depth < SLAB; depth++) { // unrolled
            for (var i = 0u; i < BLOCKS; i++) { // unrolled
                let column = left_slabs[stage + down + (depth * PITCH + i * 16u)];
                for (var j = 0u; j < BLOCKS; j++) { // unrolled
                    let row = right_slabs[stage + across + (depth * PITCH + j * 16u)];
                    blocks[i * BLOCKS + j] = accumulate(blocks[i * BLOCKS + j], column, row);
                }
            }
        }
        if STAGES == 1u {
            workgroupBarrier();
        }
        stage = (STAGES - 1u) * SLAB * PITCH - stage;
    }

    for (var row = 0u; row < 4u; row++) {
        for (var i = 0u; i < BLOCKS; i++) { // unrolled
            for (var j = 0u; j < BLOCKS; j++) { // unrolled
                let at = corner + vec2((down + i * 16u) * 4u + row, (across + j * 16u) * 4u);
                blocks[i * BLOCKS + j] = finish_row(blocks[i * BLOCKS + j], vec3(outer, at));
            }
        }
    }
}
