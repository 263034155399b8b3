// Circular functions and their inverses, for each type REAL with the unsigned BITS of its width.
//
// WGSL promises its own only to 2^-11, and only within half a turn of zero.

// `quarters * pi / 2 + rest`, with |rest| <= pi / 4.
struct Angle_REAL {
    quarters: u32,
    rest: REAL,
}

// A word of the digits of 2 / pi, from any bit on.
fn two_over_pi_REAL(bit: u32) -> BITS {
    let word = bit / WIDTH_BITS;
    let shift = bit % WIDTH_BITS;
    let next = TWO_OVER_PI_REAL[word + 1u] >> 1u;
    return (TWO_OVER_PI_REAL[word] << shift) | (next >> (WIDTH_BITS - 1u - shift));
}

// Payne and Hanek's reduction: multiplies by only those digits of 2 / pi that matter modulo 4.
fn large_angle_REAL(x: REAL) -> Angle_REAL {
    let parts = parts_REAL(x);
    let first = u32(parts.exponent + i32(WIDTH_BITS) - 2);
    let middle_factor = two_over_pi_REAL(first + WIDTH_BITS);
    let carried = mul_high_BITS(parts.digits, two_over_pi_REAL(first + 2u * WIDTH_BITS));
    let middle = parts.digits * middle_factor + carried;
    let upper = parts.digits * two_over_pi_REAL(first)
        + mul_high_BITS(parts.digits, middle_factor)
        + BITS(middle < carried);

    // Two bits count quarters, and the others are a fraction of one.
    var fraction = vec2((upper << 2u) | (middle >> (WIDTH_BITS - 2u)), middle << 2u);
    let past_half = fraction.x >= SIGN_REAL;
    if past_half {
        fraction = ~fraction;
    }
    let word = power_of_two_REAL(-i32(WIDTH_BITS));
    let rest = opaque_REAL(REAL(fraction.x) + REAL(fraction.y) * word) * (word * HALF_PI_REAL.x);
    let quarters = u32(upper >> (WIDTH_BITS - 2u)) + u32(past_half);
    return Angle_REAL(quarters, select(rest, -rest, past_half));
}

// The magnitude of `x`. The rest is NaN unless that is finite.
fn angle_REAL(x: REAL) -> Angle_REAL {
    if !is_finite_REAL(x) {
        return Angle_REAL(0u, nan_REAL());
    }
    if abs(x) > SMALL_ANGLE_REAL {
        return large_angle_REAL(x);
    }
    let quarters = round(abs(x) * (1.0 / HALF_PI_REAL.x));
    let parts = quarters * HALF_PI_PARTS_REAL;
    let rest = opaque_REAL(opaque_REAL(opaque_REAL(abs(x) - parts.x) - parts.y) - parts.z);
    return Angle_REAL(u32(quarters), opaque_REAL(rest - parts.w));
}

// The sine of `angle` plus some more quarters.
fn sine_REAL(angle: Angle_REAL, more: u32) -> REAL {
    let quarters = angle.quarters + more;
    let square = angle.rest * angle.rest;
    let value = select(
        angle.rest + angle.rest * square * sin_series_REAL(square),
        1.0 + square * cos_series_REAL(square),
        (quarters & 1u) == 1u,
    );
    return select(value, neg_REAL(value), (quarters & 2u) == 2u);
}

fn sin_REAL(x: REAL) -> REAL {
    return sine_REAL(angle_REAL(x), 2u * u32(has_sign_REAL(x)));
}

fn cos_REAL(x: REAL) -> REAL {
    return sine_REAL(angle_REAL(x), 1u);
}

fn tan_REAL(x: REAL) -> REAL {
    let angle = angle_REAL(x);
    return div_REAL(sine_REAL(angle, 2u * u32(has_sign_REAL(x))), sine_REAL(angle, 1u));
}

fn atan2_REAL(y: REAL, x: REAL) -> REAL {
    let steep = magnitude_bits_REAL(y) > magnitude_bits_REAL(x);
    let shorter = abs_REAL(select(y, x, steep));
    var slope = div_REAL(shorter, abs_REAL(select(x, y, steep)));
    slope = select(slope, REAL(0), is_zero_REAL(shorter));
    slope = select(slope, REAL(1), is_infinite_REAL(shorter));
    let near = slope + slope * slope * slope * atan_series_REAL(slope * slope);

    // The angle is measured from the nearest axis, forwards or backwards.
    let axis = REAL(select(2 * i32(has_sign_REAL(x)), 1, steep)) * HALF_PI_REAL;
    let turned = select(near, -near, steep != has_sign_REAL(x));
    return odd_REAL(unless_nan_REAL(axis.x + opaque_REAL(turned + axis.y), x), y);
}

fn atan_REAL(x: REAL) -> REAL {
    return atan2_REAL(x, 1.0);
}

// The other leg of a right triangle whose hypotenuse is 1.
fn leg_REAL(x: REAL) -> REAL {
    return sqrt_REAL(opaque_REAL(1.0 - x) * opaque_REAL(1.0 + x));
}

fn asin_REAL(x: REAL) -> REAL {
    return atan2_REAL(x, leg_REAL(x));
}

fn acos_REAL(x: REAL) -> REAL {
    return atan2_REAL(leg_REAL(x), x);
}
