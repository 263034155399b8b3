// Matrix products in which a group computes a tile. Its invocations stand 16 abreast, and each
// computes BLOCKS_DOWN x BLOCKS_ACROSS blocks.
//
// The factors pass through workgroup memory in slabs: see slab.wgsl. The next slab is fetched while
// this one is multiplied, and with two STAGES a slab takes a single barrier.

const RANKS = GROUP / 16u;
const QUADS_lhs = RANKS * BLOCKS_DOWN;
const QUADS_rhs = 16u * BLOCKS_ACROSS;
const TILE = 4u * vec2(QUADS_lhs, QUADS_rhs);

fn run(group: u32, item: u32) {
    let size = product_shape().yz;
    let tiles = (size + TILE - 1u) / TILE;
    let outer = group / tiles.y / tiles.x;
    let corner = vec2(group / tiles.y % tiles.x, group % tiles.y) * TILE;
    let range = depths(outer);

    // Each 32 neighbours cover 4 x 8 blocks, so that they read few different quads.
    let down = item / 64u * 4u + item % 32u / 8u;
    let across = item / 32u % 2u * 8u + item % 8u;
    var blocks: array<Block, BLOCKS_DOWN * BLOCKS_ACROSS>;

    let left_tile = vec3(outer, corner.x, size.x);
    let right_tile = vec3(outer, corner.y, size.y);
    var left_reader = begin_lhs(item, left_tile);
    var right_reader = begin_rhs(item, right_tile);
    var next_left = fetch_slab_lhs(&left_reader, item, left_tile, range);
    var next_right = fetch_slab_rhs(&right_reader, item, right_tile, range);
    var stage = 0u;
    for (var done = range.x + SLAB; done < range.y + SLAB; done += SLAB) {
        store_tile_lhs(next_left, item, stage);
        store_tile_rhs(next_right, item, stage);
        workgroupBarrier();
        next_left = fetch_slab_lhs(&left_reader, item, left_tile, vec2(done, range.y));
        next_right = fetch_slab_rhs(&right_reader, item, right_tile, vec2(done, range.y));

        let left = stage * (SLAB * PITCH_lhs) + down;
        let right = stage * (SLAB * PITCH_rhs) + across;
        for (var depth = 0u; depth < SLAB; depth++) { // unrolled
            for (var i = 0u; i < BLOCKS_DOWN; i++) { // unrolled
                let column = slabs_lhs[left + (depth * PITCH_lhs + i * RANKS)];
                for (var j = 0u; j < BLOCKS_ACROSS; j++) { // unrolled
                    const BLOCK = i * BLOCKS_ACROSS + j;
                    let row = slabs_rhs[right + (depth * PITCH_rhs + j * 16u)];
                    blocks[BLOCK] = accumulate(blocks[BLOCK], column, row);
                }
            }
        }
        if STAGES == 1u {
            workgroupBarrier();
        }
        stage ^= STAGES - 1u;
    }

    for (var row = 0u; row < 4u; row++) {
        for (var i = 0u; i < BLOCKS_DOWN; i++) { // unrolled
            for (var j = 0u; j < BLOCKS_ACROSS; j++) { // unrolled
                const BLOCK = i * BLOCKS_ACROSS + j;
                let at = corner + vec2((down + i * RANKS) * 4u + row, (across + j * 16u) * 4u);
                blocks[BLOCK] = finish_row(blocks[BLOCK], vec3(outer, at));
            }
        }
    }
}
