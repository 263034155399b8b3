// The transform of RADIX points, a power of two up to 16, by decimation in frequency.

fn butterfly_RADIX(given: Terms_RADIX) -> Terms_RADIX {
    var terms = given;
    @unroll for (var level = 0u; level < 4u; level++) {
        const HALF = (RADIX / 2u) >> level;
        @unroll for (var term = 0u; term < RADIX; term++) {
            if (term & HALF) != 0u {
                let difference = terms[term ^ HALF] - terms[term];
                terms[term ^ HALF] += terms[term];
                terms[term] = turned_by(difference, term % max(HALF, 1u) * 8u / max(HALF, 1u));
            }
        }
    }
    var results: Terms_RADIX;
    @unroll for (var term = 0u; term < RADIX; term++) {
        results[term] = terms[reverseBits(term) >> (32u - firstTrailingBit(RADIX))];
    }
    return results;
}
