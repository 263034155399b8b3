// Softmax along the columns of `input`, or where `args.log` is 1 its logarithm.
//
// The maximum may pass over a NaN, since that reaches every result through the sum.

fn weight_of(x: VALUE) -> VALUE {
    return exp_not_positive_VALUE(x);
}

fn run(group: u32, item: u32) {
    var held = hold(group, item, identity_max_VALUE());
    var tops = held[0];
    for (var i = 0u; i < HELD; i++) { // unrolled
        tops = max(tops, held[i]);
    }
    let top = across_team(vec2(max(max(tops.x, tops.y), max(tops.z, tops.w))), item, false).x;

    var sums = vec4<VALUE>();
    for (var i = 0u; i < HELD; i++) { // unrolled
        let x = held[i] - opaque_VALUE(top);
        let weights = vec4(weight_of(x.x), weight_of(x.y), weight_of(x.z), weight_of(x.w));
        sums += weights;
        held[i] = select(weights, x, args.log == 1u);
    }
    let total = across_team(vec2(lane_sum(sums)), item, true).x;

    let scale = select(div_VALUE(1.0, total), VALUE(1), args.log == 1u);
    let shift = select(VALUE(0), log_VALUE(total), args.log == 1u);
    for (var i = 0u; i < HELD; i++) { // unrolled
        let quad = quad_of(group, item, i);
        if quad.count > 0u {
            store4_output(quad.at, quad.count, held[i] * scale - shift);
        }
    }
}
