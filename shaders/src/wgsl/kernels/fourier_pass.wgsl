// One pass of Stockham's algorithm along the rows, of which a lane has `args.length`: it joins RADIX
// transforms of `args.span` points into one. An invocation takes one point of each.
//
// The input has only its first `args.given` rows, and the output its first `args.wanted`. The scalars
// are a quarter turn divided by `args.span * RADIX` and by RADIX, and the factor of the results.

// The point `step / steps` of a turn along the unit circle, where `unit` is a quarter of a step.
fn on_circle(step: u32, steps: u32, unit: VALUE) -> vec2<VALUE> {
    let quarters = u32(f32(step) * (4.0 / f32(steps)) + 0.5);
    let rest = VALUE(bitcast<i32>(4u * step - quarters * steps)) * unit;
    let angle = Angle_VALUE(quarters, rest);
    return vec2(sine_VALUE(angle, 1u), sine_VALUE(angle, select(2u, 0u, args.inverse != 0u)));
}

fn rotated(z: vec2<VALUE>, by: vec2<VALUE>) -> vec2<VALUE> {
    return z * by.x + vec2(-z.y, z.x) * by.y;
}

fn run(group: u32, item: u32) {
    let count = args.length / RADIX;
    let task = group * GROUP + item;
    let column = task % args.columns;
    let row = task / args.columns % count;
    let outer = task / args.columns / count;
    if outer >= args.outer {
        return;
    }
    let within = row % args.span;

    var terms: array<vec2<VALUE>, RADIX>;
    var corners: array<vec2<VALUE>, RADIX>;
    @unroll for (var term = 0u; term < RADIX; term++) {
        let at = vec3(outer, row + term * count, column);
        if at.y < args.given {
            terms[term] = vec2(load_real(at), load_imaginary(at));
        }
        if term > 0u {
            terms[term] = rotated(terms[term], on_circle(term * within, args.span * RADIX, scalar_0()));
            corners[term] = on_circle(term, RADIX, scalar_1());
        }
    }
    @unroll for (var result = 0u; result < RADIX; result++) {
        var sum = terms[0];
        @unroll for (var term = 0u; term < RADIX; term++) {
            if term > 0u {
                let corner = term * result % RADIX;
                sum += select(rotated(terms[term], corners[corner]), terms[term], corner == 0u);
            }
        }
        let at = vec3(outer, (row - within) * RADIX + result * args.span + within, column);
        if at.y < args.wanted {
            store_new_real(at, sum.x * scalar_2());
            store_new_imaginary(at, sum.y * scalar_2());
        }
    }
}
