// The Cholesky factor of a panel of at most PANEL columns, whose diagonal starts at its first row.
//
// A group takes PANEL rows from below the square at the top, and factors that square for itself. The steps are
// those of a right-looking LDL^T, which needs one barrier for each, and the roots are taken at the end.

const HEIGHT = 2u * PANEL;

// The square and then the group's own rows, column by column.
var<workgroup> panel: array<array<VALUE, HEIGHT>, PANEL>;

fn run(group: u32, item: u32) {
    const STRIDE = GROUP / HEIGHT;
    let matrix = group / args.blocks;
    let block = group % args.blocks;
    let line = item % HEIGHT;
    let row = line + select(block * PANEL, 0u, line < PANEL);
    @unroll for (var i = 0u; i < 8u; i++) {
        let column = item / HEIGHT + i * STRIDE;
        panel[column][line] = load_work(vec3(matrix, min(row, args.rows - 1u), min(column, args.columns - 1u)));
    }
    for (var step = 0u; step < args.columns; step++) {
        workgroupBarrier();
        let share = div_VALUE(panel[step][line], panel[step][step]);
        @unroll for (var i = 0u; i < 8u; i++) {
            let column = item / HEIGHT + i * STRIDE;
            if column > step {
                panel[column][line] = less_product(panel[column][line], share, panel[step][column]);
            }
        }
    }
    workgroupBarrier();
    if row >= args.rows || (line < PANEL && block > 0u) {
        return;
    }
    for (var column = item / HEIGHT; column < args.columns; column += STRIDE) {
        let root = sqrt_VALUE(panel[column][column]);
        store_output(vec3(matrix, row, column), select(div_VALUE(panel[column][line], root), root, row == column));
    }
}
