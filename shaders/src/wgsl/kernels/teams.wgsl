// How teams share a reduction over the rows and columns or, where KEEPS_COLUMNS is 1, over the rows.
//
// A task is one result, or with kept columns a vector of them; its terms are vectors. A team of
// `args.team` invocations takes `args.steps` terms each. A task with more terms is split, and the
// results of its splits lie side by side.
//
// Where REGULAR is 1, every vector is whole and the terms lie along one axis.

const DOWN = KEEPS_COLUMNS == 1u;

// An invocation's share of the work.
struct Share {
    // It may be past the last task.
    task: u32,
    split: u32,
    // The invocation's number in its group and in its team, and how far apart the members are.
    item: u32,
    member: u32,
    spacing: u32,
    // Its first term, and the end of the team's.
    first: u32,
    end: u32,
}

// Neighbouring invocations read neighbouring vectors.
fn share_of(group: u32, item: u32) -> Share {
    let teams = GROUP / args.team;
    let member = select(item % args.team, item / teams, DOWN);
    let groups_per_split = divide_up(args.tasks, teams);
    let split = group / groups_per_split;
    let task = group % groups_per_split * teams + select(item / args.team, item % teams, DOWN);
    let start = split * args.team * args.steps;
    let end = min(start + args.team * args.steps, args.terms);
    return Share(task, split, item, member, select(1u, teams, DOWN), start + member, end);
}

fn locate(task: u32, term: u32) -> vec3<u32> {
    let vectors = divide_up(args.columns, 4u);
    if DOWN {
        return vec3(task / vectors, term, task % vectors * 4u);
    }
    if REGULAR == 1u || args.rows == 1u {
        return vec3(task, 0u, term * 4u);
    }
    return vec3(task, term / vectors, term % vectors * 4u);
}
