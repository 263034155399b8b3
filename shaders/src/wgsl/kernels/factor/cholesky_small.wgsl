// The Cholesky factors of small matrices. A member of a team takes a row through the steps of a right-looking LDL^T, and
// the roots are taken at the end.

fn run(group: u32, item: u32) {
    let team = team_of(group, item);
    let own = team.member;
    load_matrix(team);
    for (var step = 0u; step + 1u < args.rows; step++) {
        if own > step && own < args.rows {
            let share = div_VALUE(cells[cell(team, own, step)], cells[cell(team, step, step)]);
            for (var column = step + 1u; column <= own; column++) {
                let here = cell(team, own, column);
                cells[here] = less_product(cells[here], share, cells[cell(team, column, step)]);
            }
        }
        workgroupBarrier();
    }
    if has_row(team) {
        for (var column = 0u; column < args.columns; column++) {
            let root = sqrt_VALUE(cells[cell(team, column, column)]);
            let value = select(div_VALUE(cells[cell(team, own, column)], root), root, own == column);
            store_output(vec3(team.matrix, own, column), value);
        }
    }
}
