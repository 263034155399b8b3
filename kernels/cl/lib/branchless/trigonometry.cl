// The circular functions and their inverses. See mod.cl.

#include "lib/wide_product.cl"

// What M_PI_2_F lacks of pi / 2.
#define HALF_PI_LOW -4.371139e-8f

// An angle as so many `quarters` of a turn, of which the last two bits count, and a `rest` of at most pi / 4.
typedef struct { uint quarters; float rest; } angle_t;

// Payne and Hanek's reduction, which is as precise for the largest `size` as for any. It multiplies the mantissa by the 96
// bits of 2 / pi that begin after those which would give whole turns.
INLINE angle_t reduced_angle(float size) {
    const uint two_over_pi[] = {0, 0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
    const uint mantissa = as_uint(size) & 0x7FFFFF | 0x800000, first_bit = (as_uint(size) >> 23) - 120, shift = first_bit & 31;
    uint words[4], window[3];
    UNROLL_FOR(i, 4) {
        words[i] = two_over_pi[i];
        UNROLL for (int skipped = 1; skipped < 5; skipped++) words[i] = first_bit >= 32 * skipped ? two_over_pi[skipped + i] : words[i];
    }
    UNROLL_FOR(i, 3) window[i] = words[i] << shift | words[i + 1] >> 1 >> (31 - shift);

    // In quarters of a turn, with 62 bits after the point.
    const halves_t middle = wide_product(mantissa, window[1]);
    const uint low = middle.low + wide_product(mantissa, window[2]).high;
    const uint high = mantissa * window[0] + middle.high + (low < middle.low);
    const int fraction = as_int(high << 2) >> 2;

    // The terms cancel if the fraction is -1, so none of them may be rounded.
    const float first = fraction, second = (fraction - (int)first) + (int)(low >> 16) * 0x1p-16f;
    const float sum = first + second, tail = first - sum + second + (int)(low & 0xFFFF) * 0x1p-32f;
    const float rest = multiply_add_f32(sum, M_PI_2_F, multiply_add_f32(sum, HALF_PI_LOW, tail * M_PI_2_F)) * 0x1p-30f;
    const int is_small = size < M_PI_4_F;
    return (angle_t){is_small ? 0 : (high + (1 << 29)) >> 30, is_small ? size : size < INFINITY ? rest : NAN};
}

// This and the next hold up to pi / 4.
INLINE float reduced_sin(float r) {
    const float square = r * r, terms[] = {-1.951878949e-4f, 8.332191966e-3f, -1.666665524e-1f};
    return multiply_add_f32(POLYNOMIAL(square, terms), square * r, r);
}

INLINE float reduced_cos(float r) {
    const float terms[] = {2.443066114e-5f, -1.388730132e-3f, 4.166664556e-2f, -0.5f, 1.0f};
    return POLYNOMIAL(r * r, terms);
}

// `x` with the other sign, if the highest of `bits` is set.
INLINE float negated_by(float x, uint bits) { return as_float(as_uint(x) ^ (bits & 0x80000000)); }

// The sine of what is so many `quarters` of a turn beyond `angle`.
INLINE float sin_beyond(angle_t angle, uint quarters) {
    quarters += angle.quarters;
    const float sine = reduced_sin(angle.rest), cosine = reduced_cos(angle.rest);
    return negated_by(quarters & 1 ? cosine : sine, quarters << 30);
}

INLINE float sin_f32(float x) { return negated_by(sin_beyond(reduced_angle(without_sign(x)), 0), as_uint(x)); }
INLINE float cos_f32(float x) { return sin_beyond(reduced_angle(without_sign(x)), 1); }
INLINE float tan_f32(float x) { return sin_f32(x) / cos_f32(x); }

// So many `quarters` of a turn, less `angle`.
INLINE float quarters_less(float quarters, float angle) { return quarters * M_PI_2_F - (angle - quarters * HALF_PI_LOW); }

// asin(size) up to 0.5, and acos(size) beyond, which is 2 asin(sqrt((1 - size) / 2)).
INLINE float asin_or_acos(float size) {
    const int is_far = size > 0.5f;
    const float square = is_far ? 0.5f - 0.5f * size : size * size, root = sqrt(square), sine = is_far ? 2.0f * root : size;
    const float terms[] = {4.221179709e-2f, 2.415209264e-2f, 4.547604173e-2f, 7.495252043e-2f, 1.666675359e-1f};
    return multiply_add_f32(POLYNOMIAL(square, terms), square * sine, sine);
}

INLINE float asin_f32(float x) {
    const float size = without_sign(x), angle = asin_or_acos(size);
    return with_sign_of(size > 0.5f ? quarters_less(1, angle) : angle, x);
}

INLINE float acos_f32(float x) {
    const float angle = asin_or_acos(without_sign(x));
    return x > 0.5f ? angle : x < -0.5f ? quarters_less(2, angle) : quarters_less(1, with_sign_of(angle, x));
}

INLINE float atan2_f32(float y, float x) {
    const float rise = without_sign(y), run = without_sign(x);
    const int is_steep = rise > run;
    // Two zeros and two infinities have a slope too.
    const float quotient = (is_steep ? run : rise) / (is_steep ? rise : run), slope = rise == run ? rise != 0 : quotient;
    const float square = slope * slope;
    const float terms[] = {-1.824739273e-3f, 1.105313841e-2f,  -3.143414110e-2f, 5.821232498e-2f, -8.418121189e-2f,
                           1.095710248e-1f,  -1.426515132e-1f, 1.999862939e-1f,  -3.333330154e-1f};  // up to 1
    const float angle = multiply_add_f32(POLYNOMIAL(square, terms), square * slope, slope);
    const float steep = quarters_less(1, negated_by(angle, as_uint(x))), flat = as_int(x) < 0 ? quarters_less(2, angle) : angle;
    return with_sign_of(is_steep ? steep : flat, y);
}

INLINE float atan_f32(float x) { return atan2_f32(x, 1.0f); }
