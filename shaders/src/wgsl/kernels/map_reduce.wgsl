// Reductions over the same rows, fused with the maps around them: reduce, map, reduce, map.
//
// The work is shared as teams.wgsl says, and a row here is all the terms of one result. A team goes
// over its row once for each pass, as fold_pass.wgsl does, and once more if it STORES_ELEMENTS. Each
// member loads BATCH vectors at a time. Where IN_REGISTERS is 1, those are all that it has, and stay
// there from pass to pass. ROWS is the number of rows that a vector belongs to: 1 or 4.
//
// The types and functions of the expression are printed: see print/passes.rs.

// What an invocation carries from pass to pass.
struct Walk {
    share: Share,
    // A team that is left over repeats the last task, for the sake of the barriers.
    task: u32,
    rows: array<Row, ROWS>,
    inputs: array<Inputs, BATCH>,
}

// One of the vectors in a batch.
struct Term {
    at: vec3<u32>,
    count: u32,
    is_inside: bool,
}

// A term past the end reads the last one again. With no branch, a batch's loads are in flight together.
fn term_of(walk: ptr<function, Walk>, first: u32, i: u32) -> Term {
    let term = first + i * args.team;
    let at = locate(walk.task, min(term, walk.share.end - 1u));
    return Term(at, select(vector_length(at.z), 4u, REGULAR == 1u), term < walk.share.end);
}

fn store_pass(walk: ptr<function, Walk>) {
    var first = walk.share.first;
    loop {
        @unroll for (var i = 0u; i < BATCH; i++) {
            let term = term_of(walk, first, i);
            walk.inputs[i] = load_for_stores(term.at, term.count, walk.inputs[i]);
        }
        @unroll for (var i = 0u; i < BATCH; i++) {
            let term = term_of(walk, first, i);
            var results: array<Results, 4>;
            @unroll for (var lane = 0u; lane < 4u; lane++) {
                results[lane] = evaluate(walk.inputs[i], lane, walk.rows[lane % ROWS]);
            }
            if term.is_inside {
                store_elements(term.at, term.count, results);
            }
        }
        first += BATCH * args.team;
        if IN_REGISTERS == 1u || first >= walk.share.end {
            break;
        }
    }
}

fn run(group: u32, item: u32) {
    var walk: Walk;
    walk.share = share_of(group, item);
    walk.task = min(walk.share.task, args.tasks - 1u);
    let head = locate(walk.task, 0u);
    @unroll for (var lane = 0u; lane < ROWS; lane++) {
        walk.rows[lane] = begin_row(head, vector_length(head.z), lane);
    }
    fold_passes(&walk);
    if walk.share.task >= args.tasks {
        return;
    }
    if STORES_ELEMENTS == 1u {
        store_pass(&walk);
    }
    @unroll for (var lane = 0u; lane < ROWS; lane++) {
        if walk.share.member == 0u && head.z + lane < args.columns {
            store_row(head + vec3(0u, 0u, lane), walk.share.split, walk.rows[lane]);
        }
    }
}
