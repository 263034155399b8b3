// Stores each root of an expression.
//
// An invocation computes one vector, and a group a tile of them. The tile is square where an input is
// transposed, so that both sides use whole cache lines.

fn run(group: u32, item: u32) {
    let at = tile_position(group, item);
    if at.y < args.rows && at.z < args.columns {
        let count = vector_length(at.z);
        store_results(at, count, evaluate(load_inputs(at, count), vec4<VALUE>()));
    }
}
