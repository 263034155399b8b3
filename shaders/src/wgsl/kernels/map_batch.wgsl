// Several maps of any shapes in one launch (horizontal fusion), for a concatenation or an optimiser.
//
// An invocation computes one vector. The vectors of the maps are numbered in order, and those of the map
// number MAP are the `args.map_MAP_vectors` from `args.map_MAP_first` on. This file is copied for each
// map, and the printed `run` calls every copy.

fn run_map_MAP(invocation: u32) {
    // Before the first, this wraps to a number that is too large.
    let number = invocation - args.map_MAP_first;
    if number < args.map_MAP_vectors {
        let per_row = divide_up(args.map_MAP_columns, 4u);
        let at = vec3(number / per_row, 0u, number % per_row * 4u);
        let count = min(args.map_MAP_columns - at.z, 4u);
        store_results_MAP(at, count, evaluate_MAP(load_inputs_MAP(at, count), vec4<VALUE>()));
    }
}
