// Integer arithmetic, for each type INT. Overflow wraps.

fn identity_add_INT() -> INT {
    return 0;
}

fn identity_mul_INT() -> INT {
    return 1;
}

fn identity_max_INT() -> INT {
    return LOWEST_INT;
}

fn identity_min_INT() -> INT {
    return HIGHEST_INT;
}

fn is_nan_INT(x: INT) -> bool {
    return false;
}

fn is_zero_INT(x: INT) -> bool {
    return x == 0;
}

fn neg_INT(x: INT) -> INT {
    return 0 - x;
}

fn abs_INT(x: INT) -> INT {
    return select(x, 0 - x, x < 0);
}

fn not_INT(x: INT) -> INT {
    return ~x;
}

fn add_INT(a: INT, b: INT) -> INT {
    return a + b;
}

fn sub_INT(a: INT, b: INT) -> INT {
    return a - b;
}

fn mul_INT(a: INT, b: INT) -> INT {
    return a * b;
}

// The upper half of the product of unsigned integers.
fn mul_high_INT(a: INT, b: INT) -> INT {
    @if WIDENS_INT {
        return INT((u64(a) * u64(b)) >> WIDTH_INT);
    } @else {
        const HALF = WIDTH_INT / 2u;
        let low = (INT(1) << HALF) - 1;
        let first = (a >> HALF) * (b & low) + (((a & low) * (b & low)) >> HALF);
        let second = (a & low) * (b >> HALF) + (first & low);
        return (a >> HALF) * (b >> HALF) + (first >> HALF) + (second >> HALF);
    }
}

// WGSL itself gives 0 for a divisor of 0, and for the lowest value over -1.
fn fmod_INT(a: INT, b: INT) -> INT {
    return a % b;
}

// Whether a truncated remainder lies on the other side of zero from its divisor.
fn strays_INT(remainder: INT, divisor: INT) -> bool {
    return remainder != 0 && (remainder < 0) != (divisor < 0);
}

fn rem_INT(a: INT, b: INT) -> INT {
    let remainder = a % b;
    return select(remainder, remainder + b, strays_INT(remainder, b));
}

fn floor_div_INT(a: INT, b: INT) -> INT {
    let quotient = a / b;
    return select(quotient - INT(strays_INT(a - quotient * b, b)), INT(0), b == 0);
}

fn pow_INT(base: INT, exponent: INT) -> INT {
    var result = INT(1);
    var square = base;
    for (var rest = select(exponent, exponent & 1, exponent < 0); rest != 0; rest >>= 1u) {
        result = select(result, result * square, (rest & 1) == 1);
        square *= square;
    }
    return select(result, INT(0), exponent < 0 && abs_INT(base) != 1);
}

fn max_INT(a: INT, b: INT) -> INT {
    return max(a, b);
}

fn min_INT(a: INT, b: INT) -> INT {
    return min(a, b);
}

fn and_INT(a: INT, b: INT) -> INT {
    return a & b;
}

fn or_INT(a: INT, b: INT) -> INT {
    return a | b;
}

fn xor_INT(a: INT, b: INT) -> INT {
    return a ^ b;
}

fn shifts_out_INT(count: INT) -> bool {
    return count < 0 || count >= INT(WIDTH_INT);
}

fn shl_INT(a: INT, count: INT) -> INT {
    return select(a << (u32(count) % WIDTH_INT), INT(0), shifts_out_INT(count));
}

fn shr_INT(a: INT, count: INT) -> INT {
    return select(a >> (u32(count) % WIDTH_INT), 0 - INT(a < 0), shifts_out_INT(count));
}

fn eq_INT(a: INT, b: INT) -> bool {
    return a == b;
}

fn ne_INT(a: INT, b: INT) -> bool {
    return a != b;
}

fn lt_INT(a: INT, b: INT) -> bool {
    return a < b;
}

fn le_INT(a: INT, b: INT) -> bool {
    return a <= b;
}
