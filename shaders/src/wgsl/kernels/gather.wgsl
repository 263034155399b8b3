// Reads the elements of `base` that `indices` picks into `output`. One out of range reads as 0.

fn run(group: u32, item: u32) {
    let at = tile_position(group, item);
    if at.y >= args.rows || at.z >= args.columns {
        return;
    }
    // Where whole rows are picked, as from a table of embeddings, a vector moves at once.
    let count = vector_length(at.z);
    let together = select(1u, count, stride_indices() == 0u);
    for (var lane = 0u; lane < count; lane += together) {
        let here = at + vec3(0u, 0u, lane);
        let index = checked_index(here);
        var values = vec4<VALUE>();
        if in_window(index) {
            values = read4_base(indexed_address(here, index), stride_base(), together);
        }
        if in_window(index) || index == args.extent {
            store4_output(here, together, values);
        }
    }
}
