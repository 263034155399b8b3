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

fn in_window(index: u32) -> bool {
    return index - args.first < args.window;
}

fn indexed_address(at: vec3<u32>, index: u32) -> u32 {
    return address_base(at) + (index - args.first) * args.index_stride;
}
