// Solves for at most PANEL rows, by the triangle of `lower`. Each matrix has `args.blocks` groups.

fn run(group: u32, item: u32) {
    let matrix = group / args.blocks;
    let row = min(item % PANEL, args.rows - 1u);
    @unroll for (var i = 0u; i < 4u; i++) {
        let column = item / PANEL + i * (GROUP / PANEL);
        triangle[column][item % PANEL] = load_lower(vec3(matrix, row, min(column, args.rows - 1u)));
    }
    let columns = group % args.blocks * SIDES + sides_of(item);
    let inside = min(columns, vec2(args.columns - 1u));
    let given = vec2(load_work(vec3(matrix, row, inside.x)), load_work(vec3(matrix, row, inside.y)));
    let solution = substitute(given, item, args.rows, args.unit != 0u);
    @unroll for (var i = 0u; i < 2u; i++) {
        if item % PANEL < args.rows && columns[i] < args.columns {
            store_output(vec3(matrix, row, columns[i]), solution[i]);
        }
    }
}
