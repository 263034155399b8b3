// The product of a few rows of `input` with the rows of `weight`, as in decoding. blocks.wgsl or plain_rows.wgsl
// reads those.
//
// A team of teams.wgsl computes a vector of outputs in each of ROWS rows, and its terms are spans. `input` gives the
// address of each row's first value. Past the last row or column, the last is computed again.

fn run(group: u32, item: u32) {
    let share = share_of(group, item);
    let bands = divide_up(args.rows, ROWS);
    let corner = vec3(0u, share.task % bands * ROWS, share.task / bands * 4u);
    let last = vec3(0u, args.rows - 1u, args.columns - 1u);

    var sums: array<vec4<f32>, ROWS>;
    for (var number = share.first; number < share.end; number += args.team) {
        var spans: array<Span, 4>;
        @unroll for (var lane = 0u; lane < 4u; lane++) {
            spans[lane] = fetch_span(address_weight(min(corner + vec3(0u, 0u, lane), last)), number);
        }
        @unroll for (var quad = 0u; quad < QUADS; quad++) {
            let weights = mat4x4(
                weights_of(spans[0], quad),
                weights_of(spans[1], quad),
                weights_of(spans[2], quad),
                weights_of(spans[3], quad),
            );
            @unroll for (var row = 0u; row < ROWS; row++) {
                let first = address_input(min(corner + vec3(0u, row, 0u), last)) + number * SPAN;
                sums[row] += read_vector_input(first / 4u + quad) * weights;
            }
        }
    }

    @unroll for (var row = 0u; row < ROWS; row++) {
        @unroll for (var lane = 0u; lane < 4u; lane++) {
            sums[row][lane] = team_add_f32(sums[row][lane], share);
        }
    }
    // Every member has all the sums, so they share out the rows.
    for (var own = share.member; own < ROWS; own += args.team) {
        let at = corner + vec3(0u, own, 0u);
        var chosen = sums[0];
        @unroll for (var row = 0u; row < ROWS; row++) {
            chosen = select(chosen, sums[row], row == own);
        }
        if at.y < args.rows && at.z < args.columns {
            let count = vector_length(at.z);
            store_results(at, count, evaluate(load_inputs(at, count), chosen));
        }
    }
}
