// What a panel of `args.width` columns, from column `args.start` on, does to the other columns of its LU
// factorisation. The rows start at the panel's first.
//
// They trade places as `swaps` says. Right of the panel, its own rows are then solved for, and become rows of U. Each
// matrix has `args.blocks` groups, which never straddle the panel's start.

var<workgroup> chosen: array<u32, PANEL>;

// Where the row that ends up at `last` stood before the swaps.
fn origin_of(last: u32) -> u32 {
    var row = last;
    for (var step = args.width; step > 0u; step--) {
        let other = chosen[step - 1u];
        row = select(select(row, step - 1u, row == other), other, row == step - 1u);
    }
    return row;
}

fn run(group: u32, item: u32) {
    let matrix = group / args.blocks;
    let first = group % args.blocks * SIDES;
    let is_right = first >= args.start;
    let columns = first + select(0u, args.width, is_right) + sides_of(item);
    let row = min(item % PANEL, args.width - 1u);
    if item < args.width {
        chosen[item] = load_swaps(vec3(matrix, item, 0u));
    }
    @unroll for (var i = 0u; i < 4u; i++) {
        let column = item / PANEL + i * (GROUP / PANEL);
        triangle[column][item % PANEL] = load_output(vec3(matrix, row, args.start + min(column, args.width - 1u)));
    }
    workgroupBarrier();

    // An invocation moves one of the panel's rows, and the row that was chosen for it, unless that is the panel's too.
    let lower_row = chosen[row];
    let origins = vec2(origin_of(row), origin_of(lower_row));
    var moved: array<vec2<VALUE>, 2>;
    @unroll for (var i = 0u; i < 2u; i++) {
        @unroll for (var which = 0u; which < 2u; which++) {
            let at = vec3(matrix, origins[which], min(columns[i], args.columns - 1u));
            if is_right {
                moved[which][i] = load_work(at);
            } else {
                moved[which][i] = load_output(at);
            }
        }
    }
    storageBarrier();
    if is_right {
        moved[0] = substitute(moved[0], item, args.width, true);
    }
    @unroll for (var i = 0u; i < 2u; i++) {
        if item % PANEL < args.width && columns[i] < args.columns {
            store_output(vec3(matrix, row, columns[i]), moved[0][i]);
            if lower_row >= args.width && is_right {
                store_work(vec3(matrix, lower_row, columns[i]), moved[1][i]);
            } else if lower_row >= args.width {
                store_output(vec3(matrix, lower_row, columns[i]), moved[1][i]);
            }
        }
    }
}
