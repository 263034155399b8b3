// The partial results of argmax and argmin, four side by side: the highest key, and its first
// position. `args.flip` has every bit set for argmin, which reverses the keys of all but NaN.
//
// The results of splits keep their keys, so that an argmax of those can finish the work.

struct Partial {
    keys: vec4<KEY>,
    positions: vec4<i32>,
}

fn nothing() -> Partial {
    return Partial(vec4(LOWEST_KEY), vec4(HIGHEST_i32));
}

fn key_of(value: VALUE) -> KEY {
    return select(order_VALUE(value) ^ KEY(i32(args.flip)), HIGHEST_KEY, is_nan_VALUE(value));
}

fn partial_of(values: vec4<VALUE>, at: vec3<u32>, count: u32) -> Partial {
    let keys = vec4(key_of(values.x), key_of(values.y), key_of(values.z), key_of(values.w));
    return Partial(keys, load4_positions(at, count));
}

fn pick(a: Partial, b: Partial, second: vec4<bool>) -> Partial {
    return Partial(select(a.keys, b.keys, second), select(a.positions, b.positions, second));
}

fn only(partial: Partial, wanted: vec4<bool>) -> Partial {
    return pick(nothing(), partial, wanted);
}

fn rotate(partial: Partial) -> Partial {
    return Partial(partial.keys.yzwx, partial.positions.yzwx);
}

fn merge(a: Partial, b: Partial) -> Partial {
    return pick(a, b, (b.keys > a.keys) | ((b.keys == a.keys) & (b.positions < a.positions)));
}

// Where RISING is 1, an invocation meets ever higher positions, so it can ignore ties. It starts at
// its first position then, in case no key there is above the lowest.
fn before_terms(at: vec3<u32>) -> Partial {
    if RISING == 1u {
        return Partial(vec4(LOWEST_KEY), load4_positions(at, 4u));
    }
    return nothing();
}

fn merge_term(total: Partial, next: Partial) -> Partial {
    if RISING == 1u {
        return pick(total, next, next.keys > total.keys);
    }
    return merge(total, next);
}

fn finish(partial: Partial, at: vec3<u32>, split: u32, count: u32) {
    write4_output(address_output(at) + split, stride_output(), count, partial.positions);
    write4_keys(address_keys(at) + split, stride_keys(), count, partial.keys);
}
