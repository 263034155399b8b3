// Folds by FOLD what the members of a team pass, and gives each of them the result. A few leaders each
// gather from some members, and then everyone from the leaders.

var<workgroup> exchange_VALUE: array<VALUE, GROUP>;

fn gather_FOLD_VALUE(first: u32, count: u32, spacing: u32) -> VALUE {
    var total = exchange_VALUE[first];
    for (var i = 1u; i < count; i++) {
        total = FOLD_VALUE(total, exchange_VALUE[first + i * spacing]);
    }
    return total;
}

fn team_FOLD_VALUE(own: VALUE, share: Share) -> VALUE {
    let leaders = min(args.team, 16u);
    workgroupBarrier();
    exchange_VALUE[share.item] = own;
    workgroupBarrier();
    if share.member < leaders {
        exchange_VALUE[share.item] =
            gather_FOLD_VALUE(share.item, args.team / leaders, leaders * share.spacing);
    }
    workgroupBarrier();
    return gather_FOLD_VALUE(share.item - share.member * share.spacing, leaders, share.spacing);
}
