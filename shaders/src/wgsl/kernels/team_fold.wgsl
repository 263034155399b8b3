// Folds by FOLD what the members of a team pass, and gives each of them the result. The members of a subgroup
// fold by shuffles where they can. Otherwise a few leaders each gather from some members. Then everyone gathers
// from the subgroups or the leaders.

const NEEDS_SUBGROUP_ORDER = true;

var<workgroup> exchange_VALUE: array<VALUE, GROUP>;

fn gather_FOLD_VALUE(first: u32, count: u32, spacing: u32) -> VALUE {
    var total = exchange_VALUE[first];
    for (var i = 1u; i < count; i++) {
        total = FOLD_VALUE(total, exchange_VALUE[first + i * spacing]);
    }
    return total;
}

fn team_FOLD_VALUE(own: VALUE, share: Share) -> VALUE {
    let first = share.item - share.member * share.spacing;
    @if SHUFFLES_VALUE {
        let extent = args.team * share.spacing;
        var total = own;
        for (var reach = share.spacing; reach < min(extent, SUBGROUP); reach *= 2u) {
            total = FOLD_VALUE(total, subgroupShuffleXor(total, reach));
        }
        let apart = max(SUBGROUP, share.spacing);
        if extent <= apart {
            return total;
        }
        workgroupBarrier();
        exchange_VALUE[share.item] = total;
        workgroupBarrier();
        return gather_FOLD_VALUE(first, extent / apart, apart);
    } @else {
        let leaders = min(args.team, 16u);
        workgroupBarrier();
        exchange_VALUE[share.item] = own;
        workgroupBarrier();
        if share.member < leaders {
            exchange_VALUE[share.item] =
                gather_FOLD_VALUE(share.item, args.team / leaders, leaders * share.spacing);
        }
        workgroupBarrier();
        return gather_FOLD_VALUE(first, leaders, share.spacing);
    }
}
