// The Householder QR factorisation of a panel of at most PANEL columns, in place in `output`, by a group for each
// matrix. An invocation keeps to its own rows, so only sums pass between them. Each reflection is applied to four
// columns at a time.

fn vector_element(matrix: u32, row: u32, step: u32) -> VALUE {
    return select(load_output(vec3(matrix, row, step)), VALUE(1), row == step);
}

fn run(matrix: u32, item: u32) {
    for (var step = 0u; step < args.columns; step++) {
        let scale = reflect_column(matrix, step, step, item);
        if item == 0u {
            store_scales(vec3(matrix, 0u, step), scale);
        }
        for (var column = step + 1u; column < args.columns; column += 4u) {
            let count = vector_length(column);
            var dots = vec4<VALUE>();
            for (var row = own_from(step, item); row < args.rows; row += GROUP) {
                dots += vector_element(matrix, row, step) * load4_output(vec3(matrix, row, column), count);
            }
            let weights = across_group(dots, item, true) * scale;
            for (var row = own_from(step, item); row < args.rows; row += GROUP) {
                let at = vec3(matrix, row, column);
                let reflected = load4_output(at, count) - vector_element(matrix, row, step) * weights;
                @unroll for (var i = 0u; i < 4u; i++) {
                    if i < count {
                        store_output(at + vec3(0u, 0u, i), reflected[i]);
                    }
                }
            }
        }
    }
}
