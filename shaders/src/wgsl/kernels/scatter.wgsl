// Writes each of `values` whose `mask` is true to the element of `base` that `indices` picks.

fn run(group: u32, item: u32) {
    let at = tile_position(group, item);
    if at.y >= args.rows || at.z >= args.columns {
        return;
    }
    for (var lane = 0u; lane < vector_length(at.z); lane++) {
        let here = at + vec3(0u, 0u, lane);
        if load_mask(here) != 0 {
            let index = checked_index(here);
            if in_window(index) {
                write_base(indexed_address(here, index), load_values(here));
            }
        }
    }
}
