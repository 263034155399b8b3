// Layer norm along the columns of `input`, or where `args.centre` is 0 RMS norm. The first scalar
// is epsilon.
//
// Rounding leaves a large mean wrong by more than a small spread can bear. So what remains after
// taking it off has its own mean taken off too.

fn run(group: u32, item: u32) {
    var registers = load_row(group, item, 0.0);
    let count = VALUE(args.columns);
    var sums = vec4<VALUE>();
    @unroll for (var i = 0u; i < IN_REGISTERS; i++) {
        sums += registers[i];
    }
    let total = across_team(vec2(lane_sum(sums)), item, true).x;
    let mean = select(VALUE(0), div_VALUE(total, count), args.centre == 1u);

    sums = vec4<VALUE>();
    var squares = vec4<VALUE>();
    @unroll for (var i = 0u; i < IN_REGISTERS; i++) {
        registers[i] = padded(registers[i] - mean, vector_of(group, item, i), 0.0);
        sums += registers[i];
        squares += registers[i] * registers[i];
    }
    let moments = across_team(vec2(lane_sum(sums), lane_sum(squares)), item, true);
    let drift = select(VALUE(0), div_VALUE(moments.x, count), args.centre == 1u);
    let variance = max_VALUE(div_VALUE(moments.y, count) - drift * drift, 0.0);
    let scale = rsqrt_VALUE(variance + scalar_0());

    // All is loaded before anything is stored, and so is in flight at once.
    @unroll for (var i = 0u; i < IN_REGISTERS; i++) {
        let at = nearest_vector(group, item, i);
        registers[i] = (registers[i] - drift) * scale;
        if HAS_weight {
            registers[i] *= load4_weight(at, vector_length(at.z));
        }
        if HAS_bias {
            registers[i] += load4_bias(at, vector_length(at.z));
        }
    }
    @unroll for (var i = 0u; i < IN_REGISTERS; i++) {
        let vector = vector_of(group, item, i);
        if vector.count > 0u {
            store4_output(vector.at, vector.count, registers[i]);
        }
    }
}
