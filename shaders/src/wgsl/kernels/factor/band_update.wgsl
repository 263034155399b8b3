// The second half of a turn of Householder's reduction to a band: one pass over the later columns of `rest` updates
// them, and multiplies them by the new reflection's vector. See band.wgsl.
//
// A team of invocations takes a column. They are neighbours if columns are dense, and if not the teams are.

const TEAMS = 8u;
const TEAM = GROUP / TEAMS;

var<workgroup> sums: array<array<VALUE, TEAM + 1u>, TEAMS>;

fn owed(matrix: u32, line: u32) -> vec2<VALUE> {
    let both = vec2(load_vectors(vec3(matrix, earlier_v(), line)), load_vectors(vec3(matrix, W, line)));
    return select(vec2<VALUE>(), both, args.turn > 0u);
}

fn run(group: u32, item: u32) {
    let matrix = group / args.blocks;
    let is_across = SYMMETRIC == 0u && args.turn % 2u == 1u;
    let team = select(item / TEAM, item % TEAMS, is_across);
    let member = select(item % TEAM, item / TEAMS, is_across);
    let column = 1u + group % args.blocks * TEAMS + team;
    let own = owed(matrix, min(column, args.columns - 1u));

    var sum = VALUE(0);
    for (var first = SYMMETRIC + member; first < args.rows && column < args.columns; first += 4u * TEAM) {
        // The loads come first, so that none waits for a store.
        var values: vec4<VALUE>;
        @unroll for (var i = 0u; i < 4u; i++) {
            let row = min(first + i * TEAM, args.rows - 1u);
            let is_inside = first + i * TEAM < args.rows;
            values[i] = updated(load_rest(vec3(matrix, select(first, row, is_inside), column)), owed(matrix, row), own);
            sum += select(VALUE(0), values[i] * load_vectors(vec3(matrix, latest_v(), row - SYMMETRIC)), is_inside);
        }
        @unroll for (var i = 0u; i < 4u; i++) {
            if first + i * TEAM < args.rows {
                store_rest(vec3(matrix, first + i * TEAM, column), values[i]);
            }
        }
    }
    sums[team][member] = sum;
    workgroupBarrier();
    if member == 0u && column < args.columns {
        for (var other = 1u; other < TEAM; other++) {
            sum += sums[team][other];
        }
        store_vectors(vec3(matrix, PRODUCT, column - 1u), sum * load_scales(vec3(matrix, 0u, args.turn)));
    }
}
