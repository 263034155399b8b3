// The transform of RADIX points, by its definition.

fn butterfly_RADIX(terms: Terms_RADIX) -> Terms_RADIX {
    var corners: Terms_RADIX;
    @unroll for (var corner = 0u; corner < RADIX; corner++) {
        corners[corner] = on_circle(corner * (point_count() / RADIX), point_count(), scalar_1());
    }
    var results: Terms_RADIX;
    @unroll for (var result = 0u; result < RADIX; result++) {
        @unroll for (var term = 0u; term < RADIX; term++) {
            const CORNER = term * result % RADIX;
            results[result] += select(rotated(terms[term], corners[CORNER]), terms[term], CORNER == 0u);
        }
    }
    return results;
}
