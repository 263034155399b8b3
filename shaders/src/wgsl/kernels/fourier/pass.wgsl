// One pass of Stockham's algorithm along the rows, of which a lane has `args.length`: it joins `args.points`
// transforms of `args.span` points into one. A short transform is a single pass.
//
// Each butterfly of the pass is itself a transform of `args.points`, which a team of `args.team` invocations
// computes in workgroup memory, in the stages of stage.wgsl. A member moves up to 16 points.
//
// Where HALVES is 1, the pass is single and its input is real: each two neighbours are taken as one complex point,
// and their transforms are told apart at the end; TWO_SIDED says whether more than half of the results are wanted.
// Where TWIDDLES is 1, the pass is not the first.
//
// The input has only its first `args.given` rows, and the output its first `args.wanted`. The scalars are a quarter
// turn divided by the length of what the pass makes and by `args.points`, and the factor of the results.

alias Complex = vec2<VALUE>;

var<workgroup> points: array<Complex, 18u * GROUP>;

// A shader for much work knows these as POINTS and TEAM, which spares most of the arithmetic of addresses.
fn point_count() -> u32 {
    return select(args.points, POINTS, POINTS > 0u);
}

fn team_size() -> u32 {
    return select(args.team, TEAM, TEAM > 0u);
}

// The point `step / steps` of a turn clockwise along the unit circle, where `unit` is a quarter of a step.
fn on_circle(step: u32, steps: u32, unit: VALUE) -> Complex {
    let quarters = u32(f32(step) * (4.0 / f32(steps)) + 0.5);
    let angle = Angle_VALUE(quarters, VALUE(bitcast<i32>(4u * step - quarters * steps)) * unit);
    return vec2(sine_VALUE(angle, 1u), sine_VALUE(angle, 2u));
}

fn rotated(z: Complex, by: Complex) -> Complex {
    return z * by.x + vec2(-z.y, z.x) * by.y;
}

// An inverse transform is the conjugate of the transform of the conjugates.
fn directed(z: Complex) -> Complex {
    return vec2(z.x, select(z.y, -z.y, args.inverse != 0u));
}

// An invocation's part in its team's transform.
struct Member {
    // Where the transform starts in `points`.
    start: u32,
    number: u32,
    // The outer position, the number of the butterfly, and the column. The first may lie past the end.
    at: vec3<u32>,
}

// If `across`, neighbouring invocations belong to neighbouring teams, whose points are neighbours in memory.
fn member_of(group: u32, item: u32, across: bool) -> Member {
    let teams = GROUP / team_size();
    let team = select(item / team_size(), item % teams, across);
    let task = group * teams + team;
    let butterflies = args.length / point_count();
    let at = vec3(task / args.columns / butterflies, task / args.columns % butterflies, task % args.columns);
    return Member(team * ((17u * team_size()) | 1u), select(item % team_size(), item / teams, across), at);
}

// The padding spreads points that are 16 apart over the banks.
fn slot_of(member: Member, point: u32) -> u32 {
    return member.start + point + point / 16u;
}

// The addresses of a lane's real and imaginary parts are `starts`. The load is behind no branch, so that all of an
// invocation's are in flight together.
fn input_at(starts: vec2<u32>, row: u32) -> Complex {
    let addresses = starts + min(row, args.given - 1u) * vec2(row_stride_real(), row_stride_imaginary());
    return select(Complex(), vec2(read_real(addresses.x), read_imaginary(addresses.y)), row < args.given);
}

fn load_points(member: Member) {
    let butterflies = args.length / point_count();
    let lane = vec3(min(member.at.x, args.outer - 1u), 0u, member.at.z);
    let starts = vec2(address_real(lane), address_imaginary(lane));
    var loaded: array<Complex, 16>;
    @unroll for (var i = 0u; i < 16u; i++) {
        let point = member.number + i * team_size();
        @if HALVES {
            loaded[i] = vec2(input_at(starts, 2u * point).x, input_at(starts, 2u * point + 1u).x);
        } @else {
            loaded[i] = directed(input_at(starts, member.at.y + point * butterflies));
        }
    }
    @unroll for (var i = 0u; i < 16u; i++) {
        points[slot_of(member, member.number + i * team_size())] = loaded[i];
    }
    @if TWIDDLES {
        let within = member.at.y % args.span;
        for (var point = member.number; point < point_count(); point += team_size()) {
            let twiddle = on_circle(point * within, args.span * point_count(), scalar_0());
            points[slot_of(member, point)] = rotated(points[slot_of(member, point)], twiddle);
        }
    }
}

fn store_result(starts: vec2<u32>, row: u32, z: Complex) {
    if row < args.wanted {
        let result = directed(z) * scalar_2();
        write_new_real(starts.x + row * row_stride_new_real(), result.x);
        write_new_imaginary(starts.y + row * row_stride_new_imaginary(), result.y);
    }
}

fn store_untangled(member: Member, starts: vec2<u32>, point: u32, twiddle: Complex) {
    let own = points[slot_of(member, point)];
    let mirrored = points[slot_of(member, select(point_count() - point, 0u, point == 0u))];
    let even = vec2(own.x + mirrored.x, own.y - mirrored.y) * 0.5;
    let odd = rotated(vec2(own.y + mirrored.y, mirrored.x - own.x) * 0.5, twiddle);
    let has_mirror = 2u * point < point_count();
    store_result(starts, point, even + odd);
    if has_mirror {
        store_result(starts, point_count() - point, select((even - odd) * vec2(1, -1), even - odd, point == 0u));
    }
    @if TWO_SIDED {
        if point > 0u {
            store_result(starts, point_count() + point, even - odd);
        }
        if point > 0u && has_mirror {
            store_result(starts, 2u * point_count() - point, (even + odd) * vec2(1, -1));
        }
    }
}

fn store_points(member: Member) {
    let lane = member.at * vec3(1u, 0u, 1u);
    let starts = vec2(address_new_real(lane), address_new_imaginary(lane));
    @if HALVES {
        // A point and its mirror image give two results, and the conjugates of those are two more. Three twiddles in
        // four come from the one before.
        let advance = on_circle(team_size(), 2u * point_count(), scalar_0());
        for (var first = member.number; 2u * first <= point_count(); first += 4u * team_size()) {
            var twiddle = on_circle(first, 2u * point_count(), scalar_0());
            @unroll for (var i = 0u; i < 4u; i++) {
                if 2u * (first + i * team_size()) <= point_count() {
                    store_untangled(member, starts, first + i * team_size(), twiddle);
                }
                twiddle = rotated(twiddle, advance);
            }
        }
    } @else {
        let within = member.at.y % args.span;
        let first = (member.at.y - within) * point_count() + within;
        for (var point = member.number; point < point_count(); point += team_size()) {
            store_result(starts, first + point * args.span, points[slot_of(member, point)]);
        }
    }
}

fn run(group: u32, item: u32) {
    load_points(member_of(group, item, args.columns > 1u || args.length > point_count()));
    let member = member_of(group, item, false);
    var span = 1u;
    @if TURNS_16u { span = stages_16u(member, span); }
    @if TURNS_8u { span = stages_8u(member, span); }
    @if TURNS_4u { span = stages_4u(member, span); }
    @if TURNS_2u { span = stages_2u(member, span); }
    @if TURNS_3u { span = stages_3u(member, span); }
    @if TURNS_5u { span = stages_5u(member, span); }
    @if TURNS_7u { span = stages_7u(member, span); }
    workgroupBarrier();
    let storing = member_of(group, item, args.columns > 1u || args.span > 1u);
    if storing.at.x < args.outer {
        store_points(storing);
    }
}

// `z` turned clockwise by fewer than eight sixteenths of a turn, a number that is known to the compiler.
fn turned_by(z: Complex, sixteenths: u32) -> Complex {
    const COSINE = VALUE(0.92387953251128675613);
    const SINE = VALUE(0.38268343236508977173);
    const DIAGONAL = VALUE(0.70710678118654752440);
    let start = select(z, vec2(z.y, -z.x), sixteenths >= 4u);
    switch sixteenths % 4u {
        case 1u: { return rotated(start, vec2(COSINE, -SINE)); }
        case 2u: { return vec2(start.x + start.y, start.y - start.x) * DIAGONAL; }
        case 3u: { return rotated(start, vec2(SINE, -COSINE)); }
        default: { return start; }
    }
}
