// Softmax along the columns of `input`, or where `args.log` is 1 its logarithm.
//
// The maximum may pass over a NaN, since that reaches every result through the sum.

fn weight_of(x: VALUE) -> VALUE {
    return exp_not_positive_VALUE(x);
}

fn run(group: u32, item: u32) {
    var registers = load_row(group, item, identity_max_VALUE());
    var tops = registers[0];
    @unroll for (var i = 0u; i < IN_REGISTERS; i++) {
        tops = max(tops, registers[i]);
    }
    let top = across_team(vec2(max(max(tops.x, tops.y), max(tops.z, tops.w))), item, false).x;

    var sums = vec4<VALUE>();
    @unroll for (var i = 0u; i < IN_REGISTERS; i++) {
        let x = registers[i] - opaque_VALUE(top);
        let weights = vec4(weight_of(x.x), weight_of(x.y), weight_of(x.z), weight_of(x.w));
        sums += weights;
        registers[i] = select(weights, x, args.log == 1u);
    }
    let total = across_team(vec2(lane_sum(sums)), item, true).x;

    let scale = select(div_VALUE(1.0, total), VALUE(1), args.log == 1u);
    let shift = select(VALUE(0), log_VALUE(total), args.log == 1u);
    @unroll for (var i = 0u; i < IN_REGISTERS; i++) {
        let vector = vector_of(group, item, i);
        if vector.count > 0u {
            store4_output(vector.at, vector.count, registers[i] * scale - shift);
        }
    }
}
