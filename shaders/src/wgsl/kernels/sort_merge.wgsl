// Merges each two sorted stretches of `args.width` columns of `old_keys` and `old_positions` into
// one of `keys` and `positions`. Of equal keys, those of the first stretch come first.
//
// A group makes a block of the result. It finds where the merge path enters and leaves that block, copies what lies
// between to workgroup memory, and merges it there.

// How many of the first `before` merged elements come from the stretch `start..middle`.
fn taken_from_first(row: u32, start: u32, middle: u32, end: u32, before: u32) -> u32 {
    var low = before - min(before, end - middle);
    var high = min(before, middle - start);
    while low < high {
        let taken = (low + high) / 2u;
        let left = load_old_keys(vec3(row, 0u, start + taken));
        let is_more = left <= load_old_keys(vec3(row, 0u, middle + before - taken - 1u));
        low = select(low, taken + 1u, is_more);
        high = select(taken, high, is_more);
    }
    return low;
}

fn run(group: u32, item: u32) {
    let per_row = divide_up(args.columns, BLOCK);
    let row = group / per_row;
    let first = group % per_row * BLOCK;
    let start = first & ~(2u * args.width - 1u);
    let middle = min(start + args.width, args.columns);
    let end = min(middle + args.width, args.columns);
    let count = min(end - first, BLOCK);

    if item < 2u {
        block_positions[item] = i32(taken_from_first(row, start, middle, end, first - start + item * count));
    }
    workgroupBarrier();
    let taken = u32(block_positions[0]);
    let from_first = u32(block_positions[1]) - taken;
    workgroupBarrier();

    let sources = vec2(start + taken, middle + (first - start - taken) - from_first);
    @unroll for (var i = 0u; i < EACH; i++) {
        let slot = min(i * GROUP + item, count - 1u);
        let at = vec3(row, 0u, select(sources.y, sources.x, slot < from_first) + slot);
        block_keys[cell(i * GROUP + item)] = load_old_keys(at);
        block_positions[cell(i * GROUP + item)] = load_old_positions(at);
    }
    workgroupBarrier();
    publish(merged(0u, from_first, count, item * EACH), item);
    @unroll for (var i = 0u; i < EACH; i++) {
        let slot = i * GROUP + item;
        if slot < count {
            store_keys(vec3(row, 0u, first + slot), block_keys[cell(slot)]);
            store_positions(vec3(row, 0u, first + slot), block_positions[cell(slot)]);
        }
    }
}
