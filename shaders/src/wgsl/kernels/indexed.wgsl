// What gather and scatter share. Invocations cover `indices` as those of a map do.
//
// A launch binds `args.window` places of the indexed axis of `base`, from `args.first` on, and
// leaves the other indices to other launches.

// The index at `at`, or `args.extent` if it is out of range.
fn checked_index(at: vec3<u32>) -> u32 {
    let index = load_indices(at);
    let valid = index >= 0 && ((index >> 31u) >> 1u) == 0 && u32(index) < args.extent;
    if !valid {
        store_fault(at, 1u);
    }
    return select(args.extent, u32(index), valid);
}

// The same for a vector. Lanes past `count` repeat the first.
fn checked_indices(at: vec3<u32>, count: u32) -> vec4<u32> {
    let loaded = load4_indices(at, count);
    let index = select(loaded.xxxx, loaded, LANES < vec4(count));
    let fits = vec4<u32>((index >> vec4(31u)) >> vec4(1u)) == vec4(0u);
    let valid = fits & (vec4<u32>(index) < vec4(args.extent));
    if !all(valid) {
        store_fault(at, 1u);
    }
    return select(vec4(args.extent), vec4<u32>(index), valid);
}

fn in_window(index: u32) -> bool {
    return index - args.first < args.window;
}

fn indexed_address(at: vec3<u32>, index: u32) -> u32 {
    return address_base(at) + (index - args.first) * args.index_stride;
}
