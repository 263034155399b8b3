// Forward substitution by the triangles of `lower`, which have at most HEIGHT lines, and ones in place of their diagonals if
// `args.unit` is 1. An invocation takes a column of `input`.

var<workgroup> found: array<array<VALUE, GROUP>, HEIGHT>;

fn run(group: u32, item: u32) {
    let matrix = (group * GROUP + item) / args.columns;
    let column = (group * GROUP + item) % args.columns;
    if matrix >= args.outer {
        return;
    }
    for (var row = 0u; row < args.rows; row++) {
        var value = load_input(vec3(matrix, row, column));
        for (var earlier = 0u; earlier < row; earlier++) {
            value = less_product(value, load_lower(vec3(matrix, row, earlier)), found[earlier][item]);
        }
        if args.unit == 0u {
            value = div_VALUE(value, load_lower(vec3(matrix, row, row)));
        }
        found[row][item] = value;
    }
    for (var row = 0u; row < args.rows; row++) {
        store_output(vec3(matrix, row, column), found[row][item]);
    }
}
