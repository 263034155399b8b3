// The running FOLD along the columns of `input`, begun afresh where `restarts` is true.
//
// A team of `args.team` invocations walks a lane in `args.steps` steps of a vector each. A longer
// lane is cut into splits and walked twice: first for the `totals` of the splits and whether each
// `restarted`, then with the scan of those as `carries`.

// The fold of some neighbours, since the last restart among them if there is one.
struct Stretch {
    value: VALUE,
    restarted: i32,
}

var<workgroup> stretches: array<Stretch, GROUP>;

fn join(before: Stretch, after: Stretch) -> Stretch {
    let value = select(FOLD_VALUE(before.value, after.value), after.value, after.restarted != 0);
    return Stretch(value, before.restarted | after.restarted);
}

// Leaves in `stretches` the fold of each member's own with those of the members before it.
fn scan_team(own: Stretch, item: u32, member: u32) {
    var total = own;
    workgroupBarrier();
    stretches[item] = total;
    workgroupBarrier();
    for (var distance = 1u; distance < args.team; distance *= 2u) {
        if member >= distance {
            total = join(stretches[item - distance], total);
        }
        workgroupBarrier();
        stretches[item] = total;
        workgroupBarrier();
    }
}

fn run(group: u32, item: u32) {
    let teams = GROUP / args.team;
    let member = item % args.team;
    let lanes = args.outer * args.rows;
    let groups_per_split = divide_up(lanes, teams);
    let split = group / groups_per_split;
    let lane = group % groups_per_split * teams + item / args.team;
    let slot = vec3(lane / args.rows, lane % args.rows, args.first_split + split);

    var carry = Stretch(identity_FOLD_VALUE(), 0);
    if HAS_carries && lane < lanes && slot.z > 0u {
        carry.value = load_carries(slot - vec3(0u, 0u, 1u));
    }
    for (var taken = 0u; taken < args.steps; taken++) {
        let at = vec3(slot.xy, ((split * args.steps + taken) * args.team + member) * 4u);
        let count = select(0u, vector_length(at.z), lane < lanes && at.z < args.columns);
        var values = vec4(identity_FOLD_VALUE());
        var flags = vec4(0);
        if count > 0u {
            values = select(values, load4_input(at, count), LANES < vec4(count));
            flags = select(flags, load4_restarts(at, count), LANES < vec4(count));
        }
        let first = Stretch(values.x, flags.x);
        let second = join(first, Stretch(values.y, flags.y));
        let third = join(second, Stretch(values.z, flags.z));
        let fourth = join(third, Stretch(values.w, flags.w));

        scan_team(fourth, item, member);
        var before = carry;
        if member > 0u {
            before = join(carry, stretches[item - 1u]);
        }
        carry = join(carry, stretches[item - member + args.team - 1u]);
        if count > 0u {
            store4_output(at, count, vec4(
                join(before, first).value,
                join(before, second).value,
                join(before, third).value,
                join(before, fourth).value,
            ));
        }
    }
    if member == 0u && lane < lanes {
        store_totals(slot, carry.value);
        store_restarted(slot, carry.restarted);
    }
}
