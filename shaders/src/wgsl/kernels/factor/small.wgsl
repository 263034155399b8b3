// Small matrices in workgroup memory, from `input` to `output`. Each has a team of `args.team` invocations, a power of two
// that covers its rows and its columns.

// Each column is rotated by its number, so that a team meets no bank twice along a row or along a column.
var<workgroup> cells: array<VALUE, GROUP * PANEL>;

struct Team {
    // It may be past the last one.
    matrix: u32,
    first_item: u32,
    member: u32,
}

fn team_of(group: u32, item: u32) -> Team {
    let member = item & (args.team - 1u);
    return Team((group * GROUP + item) / args.team, item - member, member);
}

fn cell(team: Team, row: u32, column: u32) -> u32 {
    return column * GROUP + team.first_item + ((row + column) & (args.team - 1u));
}

// A member takes a column. A team that is left over repeats the last matrix, for the sake of the barriers.
fn load_matrix(team: Team) {
    let last = vec3(args.outer, args.rows, args.columns) - 1u;
    for (var row = 0u; row < args.rows; row += 4u) {
        @unroll for (var i = 0u; i < 4u; i++) {
            let at = vec3(team.matrix, min(row + i, last.y), team.member);
            cells[cell(team, at.y, at.z)] = load_input(min(at, last));
        }
    }
    workgroupBarrier();
}

fn has_row(team: Team) -> bool {
    return team.matrix < args.outer && team.member < args.rows;
}
