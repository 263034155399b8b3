// Block-quantized weights, in the layout of core/src/blocks/packing.rs, a piece of 16 at a time.
//
// From the prelude, the fields of the format's scheme: LOW_BITS, HIGH_BITS, ZERO_POINT, NONLINEAR, SCALE_GROUP,
// MULTIPLIER_BITS and HAS_MINIMUM.

#define PIECE 16
#define BLOCK (MULTIPLIER_BITS ? 256 : 32)
#define PARAMETERS (1 + HAS_MINIMUM)

// Where the rows lie among the words, where a row's planes begin, and how many pieces it has.
typedef struct { index_t offset, row_stride, high, multipliers, factors, pieces; } packed_t;

#if LOW_BITS == 2
typedef uint low_words_t;
#elif LOW_BITS == 4
typedef uint2 low_words_t;
#else
typedef uint4 low_words_t;
#endif

// What a piece's weights are made of. The fields of its first quad stand lowest in `high`.
typedef struct {
    union { low_words_t whole; uint word[LOW_BITS / 2]; } low;
    uint high;
    float scale, minimum;
} piece_t;

// The scale of a row's piece if `kind` is 0, and its minimum if that is 1. The two stand side by side, and are loaded as
// one.
INLINE float parameter_of(__global const uint *row, const packed_t *packed, uint number, int kind) {
    const uint group = number / (SCALE_GROUP / PIECE), block = number / (BLOCK / PIECE);
    const float factor = HAS_MINIMUM ? unpack_f16(row[packed->factors + block] >> 16 * kind)
                                     : vload_half(block, (__global const half *)(row + packed->factors));
    __global const uchar *multipliers = (__global const uchar *)(row + packed->multipliers);
    if (MULTIPLIER_BITS == 0) return factor;
    if (MULTIPLIER_BITS == 4) return factor * (multipliers[group * PARAMETERS / 2] >> (group * PARAMETERS + kind) % 2 * 4 & 15);
    return factor * (char)(HAS_MINIMUM ? ((__global const ushort *)multipliers)[group] >> 8 * kind : multipliers[group]);
}

INLINE __global const uint *row_of(__global const uint *words, const packed_t *packed, index_t row) {
    return words + (packed->offset + row * packed->row_stride);
}

// It fills a piece in place, since Rusticl 22 miscompiles the copies of several into an array.
INLINE void fetch_beside_low(__global const uint *row, const packed_t *packed, uint number, piece_t *piece) {
    // Within each byte, a piece takes 4 * HIGH_BITS bits.
    piece->high = HIGH_BITS ? row[packed->high + number * HIGH_BITS / 2] >> number * HIGH_BITS % 2 * 4 : 0;
    piece->scale = parameter_of(row, packed, number, 0);
    piece->minimum = HAS_MINIMUM ? parameter_of(row, packed, number, 1) : 0.0f;
}

INLINE void fetch_piece(__global const uint *row, const packed_t *packed, uint number, piece_t *piece) {
    piece->low.whole = ((__global const low_words_t *)row)[number];
    fetch_beside_low(row, packed, number, piece);
}

#if LOW_BITS < 8
// Two neighbouring pieces, in as many loads as one takes.
INLINE void fetch_pair(__global const uint *row, const packed_t *packed, uint pair, piece_t *first, piece_t *second) {
    const JOIN(uint, LOW_BITS) both = ((__global const JOIN(uint, LOW_BITS) *)row)[pair];
    first->low.whole = both.lo;
    second->low.whole = both.hi;
    fetch_beside_low(row, packed, 2 * pair, first);
    fetch_beside_low(row, packed, 2 * pair + 1, second);
}
#endif

// The unevenly spaced levels, plus 128, four to a word. They stand in the code, since work-items that read different
// places of constant memory take turns.
#define LEVELS_FROM_0 0x3F2D1801u
#define LEVELS_FROM_4 0x766A5D4Fu
#define LEVELS_FROM_8 0xA6998D81u
#define LEVELS_FROM_12 0xF1D9C5B5u
#define BIAS (NONLINEAR ? 128 : ZERO_POINT)

// Under this exponent, the bit of a float at `place` has the value 1. So integers become floats by a mask and a
// subtraction, where a conversion would be slower.
INLINE uint exponent_for(int place) { return (150 - place) << 23; }

typedef union { float16 whole; float part[PIECE]; } weights_t;

#if CPU_SHAPED
// The fields of `bits` that `words` have for each weight.
INLINE uint16 fields_of(uint16 words, uint bits) {
    const uint16 number = (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return words >> (number % 4 * 8 + number / 4 * bits % 8) & ((1u << bits) - 1);
}

INLINE uint16 nonlinear_levels(uint16 codes) {
    const uint16 negative = (codes & 4) != 0 ? (uint16)LEVELS_FROM_4 : (uint16)LEVELS_FROM_0;
    const uint16 positive = (codes & 4) != 0 ? (uint16)LEVELS_FROM_12 : (uint16)LEVELS_FROM_8;
    return ((codes & 8) != 0 ? positive : negative) >> (codes & 3) * 8 & 0xFF;
}

INLINE weights_t weights_of(const piece_t *piece) {
#pragma OPENCL FP_CONTRACT ON
#if LOW_BITS == 2
    const uint16 words = piece->low.whole;
#elif LOW_BITS == 4
    const uint16 words = piece->low.whole.s0000000011111111;
#else
    const uint16 words = piece->low.whole.s0000111122223333;
#endif
    uint16 codes = fields_of(words, LOW_BITS) | fields_of(piece->high, HIGH_BITS) << LOW_BITS;
    if (NONLINEAR) codes = nonlinear_levels(codes);
    const float16 levels = as_float16(codes | exponent_for(0)) - (as_float(exponent_for(0)) + BIAS);
    const weights_t weights = {HAS_MINIMUM ? levels * piece->scale - piece->minimum : levels * piece->scale};
    return weights;
}
#else
INLINE uint quad_mask(int bits) { return 0x01010101u * ((1u << bits) - 1); }

// In each byte, `if_set` where that of `codes` has this `bit`, and else `if_clear`.
INLINE uint by_bit(uint codes, int bit, uint if_clear, uint if_set) {
    return if_clear ^ ((if_clear ^ if_set) & (codes >> bit & quad_mask(1)) * 0xFF);
}

// For each of a quad's codes, the byte of `four` that its two low bits name.
INLINE uint one_of(uint codes, uint four) {
    const uint4 repeated = ((uint4)four >> (uint4)(0, 8, 16, 24) & 0xFF) * quad_mask(1);
    return by_bit(codes, 1, by_bit(codes, 0, repeated.x, repeated.y), by_bit(codes, 0, repeated.z, repeated.w));
}

// The levels of a quad plus BIAS, one in each byte.
INLINE uint biased_levels(const piece_t *piece, int quad) {
    const uint low = piece->low.word[quad * LOW_BITS / 8] >> quad * LOW_BITS % 8 & quad_mask(LOW_BITS);
    if (!NONLINEAR) return low | (piece->high >> quad * HIGH_BITS & quad_mask(HIGH_BITS)) << LOW_BITS;
    const uint negative = by_bit(low, 2, one_of(low, LEVELS_FROM_0), one_of(low, LEVELS_FROM_4));
    return by_bit(low, 3, negative, by_bit(low, 2, one_of(low, LEVELS_FROM_8), one_of(low, LEVELS_FROM_12)));
}

INLINE weights_t levels_of(const piece_t *piece) {
    weights_t levels;
    UNROLL_FOR(quad, PIECE / 4) {
        const uint bytes = biased_levels(piece, quad);
        UNROLL_FOR(lane, 4) {
            // A byte is left where it stands in its half of the word.
            const uint place = lane % 2 * 8, exponent = exponent_for(place);
            levels.part[4 * quad + lane] = as_float(bytes >> lane / 2 * 16 & 0xFFu << place | exponent) - (as_float(exponent) + BIAS);
        }
    }
    return levels;
}

INLINE weights_t weights_of(const piece_t *piece) {
    weights_t weights = levels_of(piece);
    UNROLL_FOR(i, PIECE) {
        weights.part[i] = HAS_MINIMUM ? multiply_add_f32(weights.part[i], piece->scale, -piece->minimum) : weights.part[i] * piece->scale;
    }
    return weights;
}
#endif
