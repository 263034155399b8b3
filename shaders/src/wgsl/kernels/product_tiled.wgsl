// Matrix products in which a group computes a tile. Its invocations stand 16 abreast, and each
// computes BLOCKS_DOWN x BLOCKS_ACROSS blocks.
//
// The operands pass through workgroup memory in K tiles: see k_tile.wgsl. The next K tile is fetched while
// this one is multiplied, and with two STAGES a K tile takes a single barrier.

const RANKS = GROUP / 16u;
const VECTORS_lhs = RANKS * BLOCKS_DOWN;
const VECTORS_rhs = 16u * BLOCKS_ACROSS;
const TILE = 4u * vec2(VECTORS_lhs, VECTORS_rhs);

fn run(group: u32, item: u32) {
    let corner = tile_corner(group, TILE);
    let range = k_range(corner.x);

    // Each 32 neighbours cover 4 x 8 blocks, so that they read few different vectors.
    let down = item / 64u * 4u + item % 32u / 8u;
    let across = item / 32u % 2u * 8u + item % 8u;
    var blocks: array<Block, BLOCKS_DOWN * BLOCKS_ACROSS>;

    var left_reader = begin_lhs(item, corner.xy, range.x);
    var right_reader = begin_rhs(item, corner.xz, range.x);
    var next_left = fetch_k_tile_lhs(&left_reader, item, corner.y, range);
    var next_right = fetch_k_tile_rhs(&right_reader, item, corner.z, range);
    var stage = 0u;
    for (var done = range.x + TILE_K; done < range.y + TILE_K; done += TILE_K) {
        store_tile_lhs(next_left, item, stage);
        store_tile_rhs(next_right, item, stage);
        workgroupBarrier();
        next_left = fetch_k_tile_lhs(&left_reader, item, corner.y, vec2(done, range.y));
        next_right = fetch_k_tile_rhs(&right_reader, item, corner.z, vec2(done, range.y));

        let left = stage * (TILE_K * PITCH_lhs) + down;
        let right = stage * (TILE_K * PITCH_rhs) + across;
        @unroll for (var k = 0u; k < TILE_K; k++) {
            @unroll for (var i = 0u; i < BLOCKS_DOWN; i++) {
                let column = tile_vector_lhs(left + (k * PITCH_lhs + i * RANKS));
                @unroll for (var j = 0u; j < BLOCKS_ACROSS; j++) {
                    const BLOCK = i * BLOCKS_ACROSS + j;
                    let row = tile_vector_rhs(right + (k * PITCH_rhs + j * 16u));
                    blocks[BLOCK] = accumulate(blocks[BLOCK], column, row);
                }
            }
        }
        if STAGES == 1u {
            workgroupBarrier();
        }
        stage ^= STAGES - 1u;
    }

    @unroll for (var j = 0u; j < BLOCKS_ACROSS; j++) {
        let first = corner + vec3(0u, down, across + j * 16u) * 4u;
        let top = result_position(first);
        for (var row = 0u; row < 4u; row++) {
            @unroll for (var i = 0u; i < BLOCKS_DOWN; i++) {
                const BLOCK = i * BLOCKS_ACROSS + j;
                let at = top + vec3(0u, 4u * i * RANKS + row, 0u);
                blocks[BLOCK] = finish_row(blocks[BLOCK], at, at.y < args.rows && first.z < product_shape().z);
            }
        }
    }
}
