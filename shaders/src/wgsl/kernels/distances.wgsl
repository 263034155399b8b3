// The sums of the magnitudes of the differences between rows of `lhs` and of `rhs`, or if SQUARED is 1, of the squares.
//
// A group takes a square of 64 results, and an invocation one of 4. The rows pass through workgroup memory in stretches
// of 16 elements. Both operands stand at element 0 of their rows, which have `args.length`.

// Each holds one element of four rows, by element and then by rows.
var<workgroup> lhs_quads: array<vec4<VALUE>, 272>;
var<workgroup> rhs_quads: array<vec4<VALUE>, 272>;

fn run(group: u32, item: u32) {
    let across = divide_up(args.columns, 64u);
    let down = divide_up(args.rows, 64u);
    let corner = vec3(group / across / down, group / across % down * 64u, group % across * 64u);
    let quad = item / 16u;
    let other = item % 16u;
    // Rows past the last are not stored, so any will do for them.
    let loaded = min(corner + vec3(0u, quad * 4u, quad * 4u), vec3(corner.x, args.rows - 1u, args.columns - 1u));

    var sums: array<vec4<VALUE>, 4>;
    for (var first = 0u; first < args.length; first += 16u) {
        let element = min(first + other, args.length - 1u);
        workgroupBarrier();
        lhs_quads[other * 17u + quad] = read4_lhs(address_lhs(loaded) + element * args.lhs_step, row_stride_lhs(), min(args.rows - loaded.y, 4u));
        rhs_quads[other * 17u + quad] = read4_rhs(address_rhs(loaded) + element * args.rhs_step, stride_rhs(), vector_length(loaded.z));
        workgroupBarrier();
        for (var k = 0u; k < min(args.length - first, 16u); k++) {
            let left = lhs_quads[k * 17u + quad];
            let right = rhs_quads[k * 17u + other];
            @unroll for (var row = 0u; row < 4u; row++) {
                let difference = left[row] - right;
                sums[row] += select(abs(difference), difference * difference, SQUARED == 1u);
            }
        }
    }
    @unroll for (var row = 0u; row < 4u; row++) {
        let at = corner + vec3(0u, quad * 4u + row, other * 4u);
        if args.rows > at.y && args.columns > at.z {
            store4_output(at, vector_length(at.z), sums[row]);
        }
    }
}
