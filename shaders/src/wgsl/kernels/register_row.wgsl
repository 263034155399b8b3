// What softmax and normalisation share. A team of `args.team` invocations holds a row of `input` in
// registers, IN_REGISTERS vectors each, so the row is read once.

const NEEDS_SUBGROUP_ORDER = true;

alias Registers = array<vec4<VALUE>, IN_REGISTERS>;

var<workgroup> exchange: array<vec2<VALUE>, GROUP>;

// An invocation's `i`th vector, and the number of its elements, which may be 0.
struct Vector {
    at: vec3<u32>,
    count: u32,
}

fn vector_of(group: u32, item: u32, i: u32) -> Vector {
    let row = group * (GROUP / args.team) + item / args.team;
    let column = (i * args.team + item % args.team) * 4u;
    let inside = row < args.outer && column < args.columns;
    return Vector(vec3(row, 0u, column), select(0u, vector_length(column), inside));
}

// Where that is, or else the last that has elements.
fn nearest_vector(group: u32, item: u32, i: u32) -> vec3<u32> {
    return min(vector_of(group, item, i).at, vec3(args.outer - 1u, 0u, (args.columns - 1u) & ~3u));
}

// `values`, with `padding` in the lanes that are no elements.
fn padded(values: vec4<VALUE>, vector: Vector, padding: VALUE) -> vec4<VALUE> {
    return select(vec4(padding), values, LANES < vec4(vector.count));
}

fn load_row(group: u32, item: u32, padding: VALUE) -> Registers {
    var registers: Registers;
    @unroll for (var i = 0u; i < IN_REGISTERS; i++) {
        let at = nearest_vector(group, item, i);
        registers[i] = load4_input(at, vector_length(at.z));
    }
    // No load is behind a branch or followed by its use, so all of them are in flight at once.
    @unroll for (var i = 0u; i < IN_REGISTERS; i++) {
        registers[i] = padded(registers[i], vector_of(group, item, i), padding);
    }
    return registers;
}

fn lane_sum(values: vec4<VALUE>) -> VALUE {
    return (values.x + values.y) + (values.z + values.w);
}

fn joined(a: vec2<VALUE>, b: vec2<VALUE>, summed: bool) -> vec2<VALUE> {
    return select(max(a, b), a + b, summed);
}

fn gathered(first: u32, count: u32, spacing: u32, summed: bool) -> vec2<VALUE> {
    var total = exchange[first];
    for (var i = 1u; i < count; i++) {
        total = joined(total, exchange[first + i * spacing], summed);
    }
    return total;
}

// The sums of what the members of a team pass, or else the largest, in the way of team_fold.wgsl.
fn across_team(own: vec2<VALUE>, item: u32, summed: bool) -> vec2<VALUE> {
    let member = item % args.team;
    @if SHUFFLES_VALUE {
        var total = own;
        for (var reach = 1u; reach < min(args.team, SUBGROUP); reach *= 2u) {
            total = joined(total, subgroupShuffleXor(total, reach), summed);
        }
        if args.team <= SUBGROUP {
            return total;
        }
        workgroupBarrier();
        exchange[item] = total;
        workgroupBarrier();
        return gathered(item - member, args.team / SUBGROUP, SUBGROUP, summed);
    } @else {
        let leaders = min(args.team, 16u);
        workgroupBarrier();
        exchange[item] = own;
        workgroupBarrier();
        if member < leaders {
            exchange[item] = gathered(item, args.team / leaders, leaders, summed);
        }
        workgroupBarrier();
        return gathered(item - member, leaders, 1u, summed);
    }
}
