// The stages of one RADIX in a team's transform, by Stockham's algorithm. A member takes up to TURNS_RADIX butterflies
// of each, and holds their points in registers while the team waits, so the stages work in place.

alias Terms_RADIX = array<Complex, RADIX>;

// Multiplies term `t` by the point `t * step / args.points` of a turn. Two such points are computed, and the rest
// are their powers.
fn twiddled_RADIX(given: Terms_RADIX, step: u32) -> Terms_RADIX {
    var terms = given;
    var low: array<Complex, 4>;
    var high: array<Complex, 4>;
    low[1] = on_circle(step, point_count(), scalar_1());
    high[1] = on_circle(4u * step, point_count(), scalar_1());
    @unroll for (var i = 0u; i < 2u; i++) {
        low[i + 2u] = rotated(low[i + 1u], low[1]);
        high[i + 2u] = rotated(high[i + 1u], high[1]);
    }
    @unroll for (var term = 0u; term < RADIX; term++) {
        if term % 4u > 0u {
            terms[term] = rotated(terms[term], low[term % 4u]);
        }
        if term >= 4u {
            terms[term] = rotated(terms[term], high[term / 4u]);
        }
    }
    return terms;
}

// Joins transforms of `first_span` points for as long as RADIX divides their number, and returns their new length.
fn stages_RADIX(member: Member, first_span: u32) -> u32 {
    let count = point_count() / RADIX;
    var span = first_span;
    for (; point_count() / span % RADIX == 0u; span *= RADIX) {
        var terms: array<Terms_RADIX, TURNS_RADIX>;
        workgroupBarrier();
        @unroll for (var turn = 0u; turn < TURNS_RADIX; turn++) {
            let butterfly = min(member.number + turn * team_size(), count - 1u);
            @unroll for (var term = 0u; term < RADIX; term++) {
                terms[turn][term] = points[slot_of(member, butterfly + term * count)];
            }
        }
        workgroupBarrier();
        @unroll for (var turn = 0u; turn < TURNS_RADIX; turn++) {
            let butterfly = member.number + turn * team_size();
            let within = butterfly % span;
            if butterfly < count {
                if span > 1u {
                    terms[turn] = twiddled_RADIX(terms[turn], within * (count / span));
                }
                let results = butterfly_RADIX(terms[turn]);
                @unroll for (var term = 0u; term < RADIX; term++) {
                    points[slot_of(member, (butterfly - within) * RADIX + within + term * span)] = results[term];
                }
            }
        }
    }
    return span;
}
