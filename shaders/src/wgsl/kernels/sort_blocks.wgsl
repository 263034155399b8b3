// Sorts each stretch of 2^`args.width_bits` columns into `keys` and `positions`: a stable merge sort.
//
// A group sorts a block, which holds several short rows or a part of a long one. An invocation first sorts its own
// elements by odd-even transposition. Padding has the highest key, and so stays last.

// The element that a slot of the group's block starts with. It may lie past the last row or column.
fn locate(group: u32, slot: u32) -> vec3<u32> {
    let per_row = divide_up(args.columns, BLOCK);
    let row = group / per_row * (BLOCK >> args.width_bits) + (slot >> args.width_bits);
    return vec3(row, 0u, group % per_row * BLOCK + (slot & ((1u << args.width_bits) - 1u)));
}

fn run(group: u32, item: u32) {
    let last = vec3(args.outer - 1u, 0u, args.columns - 1u);
    @unroll for (var i = 0u; i < EACH; i++) {
        let at = locate(group, i * GROUP + item);
        block_keys[cell(i * GROUP + item)] = select(HIGHEST_KEY, key_at(min(at, last)), all(at <= last));
    }
    workgroupBarrier();

    let first = item * EACH;
    var own: Elements;
    @unroll for (var i = 0u; i < EACH; i++) {
        own.keys[i] = block_keys[cell(first + i)];
        own.positions[i] = i32(locate(group, first).z + i);
    }
    @unroll for (var sweep = 0u; sweep < EACH; sweep++) {
        @unroll for (var i = 0u; i < EACH; i++) {
            const next = (i + 1u) % EACH;
            if (i + sweep) % 2u == 0u && next > 0u {
                let pair = vec2(own.keys[i], own.keys[next]);
                let places = vec2(own.positions[i], own.positions[next]);
                own.keys[i] = min(pair.x, pair.y);
                own.keys[next] = max(pair.x, pair.y);
                own.positions[i] = select(places.x, places.y, pair.x > pair.y);
                own.positions[next] = select(places.y, places.x, pair.x > pair.y);
            }
        }
    }
    publish(own, item);
    for (var width = EACH; width < (1u << args.width_bits); width *= 2u) {
        let start = first & ~(2u * width - 1u);
        publish(merged(start, start + width, start + 2u * width, first), item);
    }

    @unroll for (var i = 0u; i < EACH; i++) {
        let at = locate(group, i * GROUP + item);
        if all(at <= last) {
            store_keys(at, block_keys[cell(i * GROUP + item)]);
            store_positions(at, block_positions[cell(i * GROUP + item)]);
        }
    }
}
