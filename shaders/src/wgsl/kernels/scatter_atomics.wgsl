// Adds 32-bit `values` to the elements of `base` that `indices` picks, by atomics, whose order changes no such sum.
//
// A group takes `args.span` entries of one line. If the line of `base` fits, it is summed in workgroup memory first.

var<workgroup> bins: array<atomic<u32>, BINS>;

fn run(group: u32, item: u32) {
    let splits = divide_up(args.columns, args.span);
    let start = vec3(group / splits / args.rows, group / splits % args.rows, group % splits * args.span);
    let line = address_base(start);
    let is_private = args.extent <= BINS;
    for (var bin = item; is_private && bin < args.extent; bin += GROUP) {
        atomicStore(&bins[bin], 0u);
    }
    workgroupBarrier();
    for (var column = start.z + item; column < min(start.z + args.span, args.columns); column += GROUP) {
        let at = vec3(start.xy, column);
        let index = checked_index(at);
        if index == args.extent {
            continue;
        }
        if is_private {
            atomicAdd(&bins[index], u32(load_values(at)));
        } else {
            atomicAdd(&base[line + index * args.index_stride], u32(load_values(at)));
        }
    }
    workgroupBarrier();
    for (var bin = item; is_private && bin < args.extent; bin += GROUP) {
        let sum = atomicLoad(&bins[bin]);
        if sum != 0u {
            atomicAdd(&base[line + bin * args.index_stride], sum);
        }
    }
}
