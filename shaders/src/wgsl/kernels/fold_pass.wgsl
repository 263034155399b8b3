// Pass number STAGE of map_reduce.wgsl. Each lane gathers its terms in the fields of a `Row` that
// stand for the folds of this pass. Every invocation of the group must get here.

fn fold_pass_STAGE(walk: ptr<function, Walk>) {
    var partials = array(identities(), identities(), identities(), identities());
    var first = walk.share.first;
    loop {
        @unroll for (var i = 0u; i < BATCH; i++) {
            let term = term_of(walk, first, i);
            walk.inputs[i] = load_for_STAGE(term.at, term.count, walk.inputs[i]);
        }
        @unroll for (var i = 0u; i < BATCH; i++) {
            let term = term_of(walk, first, i);
            @unroll for (var lane = 0u; lane < 4u; lane++) {
                let counts = term.is_inside & (lane < term.count);
                let terms = terms_STAGE(walk.inputs[i], lane, walk.rows[lane % ROWS], counts);
                partials[lane] = merge_STAGE(partials[lane], terms);
            }
        }
        first += BATCH * args.team;
        if IN_REGISTERS == 1u || first >= walk.share.end {
            break;
        }
    }
    if !DOWN {
        let lower = merge_STAGE(partials[0], partials[1]);
        partials[0] = merge_STAGE(lower, merge_STAGE(partials[2], partials[3]));
    }
    @unroll for (var lane = 0u; lane < ROWS; lane++) {
        walk.rows[lane] = end_pass_STAGE(partials[lane], walk.rows[lane], walk.share);
    }
}
