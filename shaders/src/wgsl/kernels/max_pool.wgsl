// Max pooling of `[planes, depth, rows, columns]`. An invocation takes four windows side by side, and compares keys.
//
// `input` stands at the start of each plane. A place in the padding wraps around, and so is past the input's size too.

fn run(group: u32, item: u32) {
    let at = vector_position(group * GROUP + item);
    if at.y >= args.rows {
        return;
    }
    let plane = address_input(at);
    let front = unravel(at)[1] * args.z_stride - args.z_padding;
    let top = at.y * args.y_stride - args.y_padding;
    let lefts = (at.z + LANES) * args.x_stride - args.x_padding;

    var maxima = vec4(scalar_0());
    var keys = vec4<KEY>();
    var winners = vec4(-1i);
    for (var line = 0u; line < args.z_taps * args.y_taps; line++) {
        let z = front + line / args.y_taps * args.z_dilation;
        let y = top + line % args.y_taps * args.y_dilation;
        if z >= args.z_size || y >= args.y_size {
            continue;
        }
        let start = plane + z * args.z_step + y * args.y_step;
        for (var tap = 0u; tap < args.x_taps; tap++) {
            @unroll for (var lane = 0u; lane < 4u; lane++) {
                let x = lefts[lane] + tap * args.x_dilation;
                let value = read_input(start + min(x, args.x_size - 1u) * args.x_step);
                let key = order_VALUE(value);
                if args.x_size > x && (key > keys[lane] || winners[lane] == -1) {
                    maxima[lane] = value;
                    keys[lane] = key;
                    winners[lane] = i32(((z * args.y_size + y) * args.x_size + x) & 0x7FFFFFFFu);
                }
            }
        }
    }
    store4_output(at, vector_length(at.z), maxima);
    store4_positions(at, vector_length(at.z), winners);
}
