// The LU factorisation of small matrices, right-looking and with partial pivoting. A member of a team updates a row, swaps
// a column, and follows where one row of the input goes.

fn pivot_row(team: Team, step: u32) -> u32 {
    var chosen = step;
    var largest = VALUE(-1);
    for (var row = step; row < args.rows; row++) {
        let value = cells[cell(team, row, step)];
        let size = select(abs(value), infinity_VALUE(), is_nan_VALUE(value));
        chosen = select(chosen, row, size > largest);
        largest = select(largest, size, size > largest);
    }
    return chosen;
}

fn run(group: u32, item: u32) {
    let team = team_of(group, item);
    let own = team.member;
    load_matrix(team);
    var place = own;
    for (var step = 0u; step < min(args.rows, args.columns); step++) {
        let chosen = pivot_row(team, step);
        place = select(select(place, step, place == chosen), chosen, place == step);
        workgroupBarrier();
        let sinking = cells[cell(team, step, own)];
        cells[cell(team, step, own)] = cells[cell(team, chosen, own)];
        cells[cell(team, chosen, own)] = sinking;
        workgroupBarrier();
        if own > step && own < args.rows {
            let pivot = cells[cell(team, step, step)];
            let share = div_VALUE(cells[cell(team, own, step)], select(pivot, VALUE(1), is_zero_VALUE(pivot)));
            cells[cell(team, own, step)] = share;
            for (var column = step + 1u; column < args.columns; column++) {
                let here = cell(team, own, column);
                cells[here] = less_product(cells[here], share, cells[cell(team, step, column)]);
            }
        }
        workgroupBarrier();
    }
    if has_row(team) {
        store_order(vec3(team.matrix, place, 0u), i32(own));
        for (var column = 0u; column < args.columns; column++) {
            store_output(vec3(team.matrix, own, column), cells[cell(team, own, column)]);
        }
    }
}
