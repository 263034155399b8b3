// Merges each two sorted stretches of `args.width` columns of `old_keys` and `old_positions` into
// one of `keys` and `positions`. Of equal keys, those of the first stretch come first.
//
// An invocation writes VECTORS vectors. It finds where they come from by bisecting the merge path.

fn key_at(row: u32, column: u32) -> KEY {
    return load_old_keys(vec3(row, 0u, min(column, args.columns - 1u)));
}

fn run(group: u32, item: u32) {
    let per_row = divide_up(args.columns, 4u * VECTORS);
    let row = (group * GROUP + item) / per_row;
    let first = (group * GROUP + item) % per_row * 4u * VECTORS;
    if row >= args.outer {
        return;
    }
    let start = first - first % (2u * args.width);
    let middle = min(start + args.width, args.columns);
    let end = min(middle + args.width, args.columns);

    // How many of the elements before `first` come from the first stretch.
    let before = first - start;
    var low = before - min(before, end - middle);
    var high = min(before, middle - start);
    while low < high {
        let taken = (low + high) / 2u;
        if key_at(row, start + taken) <= key_at(row, middle + before - taken - 1u) {
            low = taken + 1u;
        } else {
            high = taken;
        }
    }

    var next = vec2(start + low, middle + before - low);
    var heads = vec2(key_at(row, next.x), key_at(row, next.y));
    for (var column = first; column < min(first + 4u * VECTORS, end); column += 4u) {
        var merged_keys: vec4<KEY>;
        var merged_positions: vec4<i32>;
        for (var lane = 0u; lane < 4u; lane++) {
            let left = next.x < middle && (next.y >= end || heads.x <= heads.y);
            let source = select(next.y, next.x, left);
            let position = load_old_positions(vec3(row, 0u, min(source, end - 1u)));
            merged_keys = vec4(merged_keys.yzw, select(heads.y, heads.x, left));
            merged_positions = vec4(merged_positions.yzw, position);
            next += vec2<u32>(vec2(left, !left));
            heads = select(heads, vec2(key_at(row, source + 1u)), vec2(left, !left));
        }
        store4_keys(vec3(row, 0u, column), vector_length(column), merged_keys);
        store4_positions(vec3(row, 0u, column), vector_length(column), merged_positions);
    }
}
