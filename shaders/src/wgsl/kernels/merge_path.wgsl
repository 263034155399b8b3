// Merging in workgroup memory, which holds a block of keys and their positions. An invocation makes EACH neighbours of
// the result, and finds where they come from by bisecting the merge path (Odeh, Green and others, 2012).

const BLOCK = GROUP * EACH;

var<workgroup> block_keys: array<KEY, BLOCK>;
var<workgroup> block_positions: array<i32, BLOCK>;

// What an invocation holds in registers.
struct Elements {
    keys: array<KEY, EACH>,
    positions: array<i32, EACH>,
}

// Where a slot of the block stands. Slots that are EACH apart fall in different banks.
fn cell(slot: u32) -> u32 {
    return (slot ^ (slot / 32u % EACH)) % BLOCK;
}

// Puts each invocation's elements side by side in the block, once everyone has done reading it.
fn publish(own: Elements, item: u32) {
    workgroupBarrier();
    @unroll for (var i = 0u; i < EACH; i++) {
        block_keys[cell(item * EACH + i)] = own.keys[i];
        block_positions[cell(item * EACH + i)] = own.positions[i];
    }
    workgroupBarrier();
}

// The elements from slot `first` on, once the sorted slots `start..middle` and `middle..end` are merged. Of equal keys,
// those of the first stretch come first. Any value stands for an element past the end.
fn merged(start: u32, middle: u32, end: u32, first: u32) -> Elements {
    let before = min(first, end) - start;
    var low = before - min(before, end - middle);
    var high = min(before, middle - start);
    while low < high {
        let taken = (low + high) / 2u;
        let is_more = block_keys[cell(start + taken)] <= block_keys[cell(middle + before - taken - 1u)];
        low = select(low, taken + 1u, is_more);
        high = select(taken, high, is_more);
    }

    var next = vec2(start + low, middle + before - low);
    var heads = vec2(block_keys[cell(next.x)], block_keys[cell(next.y)]);
    var own: Elements;
    @unroll for (var i = 0u; i < EACH; i++) {
        let left = (next.x < middle) & ((next.y >= end) | (heads.x <= heads.y));
        let source = select(next.y, next.x, left);
        own.keys[i] = select(heads.y, heads.x, left);
        own.positions[i] = block_positions[cell(source)];
        next = select(next, vec2(source + 1u), vec2(left, !left));
        heads = select(heads, vec2(block_keys[cell(source + 1u)]), vec2(left, !left));
    }
    return own;
}
