// Reduces an expression over its rows and columns or, where KEEPS_COLUMNS is 1, over its rows.
//
// A task is one result, or with kept columns a quad of them; its terms are quads. A team of
// `args.team` invocations takes `args.steps` terms each, AHEAD at a time, and then merges them in
// a tree. A task with more terms is cut into parts, whose results lie side by side.
//
// Where REGULAR is 1, every quad is whole and the terms lie along one axis.
//
// `Partial` and its functions come from fold.wgsl or choose.wgsl.

const DOWN = KEEPS_COLUMNS == 1u;

var<workgroup> partials: array<Partial, GROUP>;

fn locate(task: u32, term: u32) -> vec3<u32> {
    let quads = divide_up(args.columns, 4u);
    if DOWN {
        return vec3(task / quads, term, task % quads * 4u);
    }
    if REGULAR == 1u || args.rows == 1u {
        return vec3(task, 0u, term * 4u);
    }
    return vec3(task, term / quads, term % quads * 4u);
}

fn merge_terms(task: u32, first: u32, end: u32) -> Partial {
    if first >= end {
        return nothing();
    }
    var total = before_terms(locate(task, first));
    for (var term = first; term < end; term += AHEAD * args.team) {
        var at: array<vec3<u32>, AHEAD>;
        var loaded: array<Inputs, AHEAD>;
        for (var i = 0u; i < AHEAD; i++) { // unrolled
            at[i] = locate(task, min(term + i * args.team, end - 1u));
            loaded[i] = load_inputs(at[i], quad_length(at[i].z));
        }
        for (var i = 0u; i < AHEAD; i++) { // unrolled
            let count = quad_length(at[i].z);
            var next = partial_of(evaluate(loaded[i], vec4<VALUE>()).root_0, at[i], count);
            if REGULAR == 0u && count < 4u {
                next = only(next, LANES < vec4(count));
            }
            if i == 0u || term + i * args.team < end {
                total = merge_term(total, next);
            }
        }
    }
    return total;
}

fn run(group: u32, item: u32) {
    // Neighbouring invocations read neighbouring quads.
    let teams = GROUP / args.team;
    let member = select(item % args.team, item / teams, DOWN);
    let spacing = select(1u, teams, DOWN);
    let groups_per_part = divide_up(args.tasks, teams);
    let part = group / groups_per_part;
    let task = group % groups_per_part * teams + select(item / args.team, item % teams, DOWN);

    let first = part * args.team * args.steps;
    let end = select(0u, min(first + args.team * args.steps, args.terms), task < args.tasks);
    var total = merge_terms(task, first + member, end);

    for (var half = args.team / 2u; half > 0u; half /= 2u) {
        if member >= half && member < 2u * half {
            partials[item] = total;
        }
        workgroupBarrier();
        if member < half {
            total = merge(total, partials[item + half * spacing]);
        }
    }
    if member == 0u && task < args.tasks {
        if !DOWN {
            total = merge(total, rotate(rotate(total)));
            total = merge(total, rotate(total));
        }
        let at = locate(task, 0u);
        finish(total, at, part, select(1u, quad_length(at.z), DOWN));
    }
}
