// Sorts each stretch of `args.width` columns of `input` into `keys` and `positions`. `args.flip`
// has every bit set for a descending sort.
//
// A group sorts BLOCK slots, so several short rows at once, with a bitonic network. Equal keys are
// ordered by position, which makes the sort stable and keeps the padding last.

var<workgroup> block_keys: array<KEY, BLOCK>;
var<workgroup> block_positions: array<u32, BLOCK>;

// The element that a slot starts with. It may lie past the last row or column.
fn locate(group: u32, slot: u32) -> vec3<u32> {
    let per_row = divide_up(args.columns, args.width);
    let stretch = group * (BLOCK / args.width) + slot / args.width;
    return vec3(stretch / per_row, 0u, stretch % per_row * args.width + slot % args.width);
}

fn put_in_order(low: u32, high: u32) {
    let pair = vec2(block_keys[low], block_keys[high]);
    let places = vec2(block_positions[low], block_positions[high]);
    if pair.x > pair.y || (pair.x == pair.y && places.x > places.y) {
        block_keys[low] = pair.y;
        block_keys[high] = pair.x;
        block_positions[low] = places.y;
        block_positions[high] = places.x;
    }
}

fn run(group: u32, item: u32) {
    for (var slot = item; slot < BLOCK; slot += GROUP) {
        let at = locate(group, slot);
        var key = HIGHEST_KEY;
        if at.x < args.outer && at.z < args.columns {
            key = order_VALUE(load_input(at)) ^ KEY(i32(args.flip));
        }
        block_keys[slot] = key;
        block_positions[slot] = at.z;
    }
    workgroupBarrier();

    for (var size = 2u; size <= args.width; size *= 2u) {
        for (var distance = size / 2u; distance > 0u; distance /= 2u) {
            // The first step of a merge mirrors one half, so that all comparisons point one way.
            let partner = select(distance, size - 1u, distance == size / 2u);
            for (var pair = item; pair < BLOCK / 2u; pair += GROUP) {
                let low = 2u * pair - (pair & (distance - 1u));
                put_in_order(low, low ^ partner);
            }
            workgroupBarrier();
        }
    }

    for (var slot = item; slot < BLOCK; slot += GROUP) {
        let at = locate(group, slot);
        if at.x < args.outer && at.z < args.columns {
            store_keys(at, block_keys[slot]);
            store_positions(at, i32(block_positions[slot]));
        }
    }
}
