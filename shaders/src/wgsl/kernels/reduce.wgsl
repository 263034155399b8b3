// Reduces an expression, with the work shared as teams.wgsl says. Each member loads AHEAD terms at a
// time, and the team then merges their results in a tree.
//
// `Partial` and its functions come from fold.wgsl or choose.wgsl.

var<workgroup> partials: array<Partial, GROUP>;

fn merge_terms(task: u32, first: u32, end: u32) -> Partial {
    if first >= end {
        return nothing();
    }
    var total = before_terms(locate(task, first));
    for (var term = first; term < end; term += AHEAD * args.team) {
        var at: array<vec3<u32>, AHEAD>;
        var loaded: array<Inputs, AHEAD>;
        @unroll for (var i = 0u; i < AHEAD; i++) {
            at[i] = locate(task, min(term + i * args.team, end - 1u));
            loaded[i] = load_inputs(at[i], vector_length(at[i].z));
        }
        @unroll for (var i = 0u; i < AHEAD; i++) {
            let count = vector_length(at[i].z);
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
    let share = share_of(group, item);
    let member = share.member;
    var total = merge_terms(share.task, share.first, select(0u, share.end, share.task < args.tasks));

    for (var half = args.team / 2u; half > 0u; half /= 2u) {
        if member >= half && member < 2u * half {
            partials[item] = total;
        }
        workgroupBarrier();
        if member < half {
            total = merge(total, partials[item + half * share.spacing]);
        }
    }
    if member == 0u && share.task < args.tasks {
        if !DOWN {
            total = merge(total, rotate(rotate(total)));
            total = merge(total, rotate(total));
        }
        let at = locate(share.task, 0u);
        finish(total, at, share.split, select(1u, vector_length(at.z), DOWN));
    }
}
