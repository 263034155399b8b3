// The partial results of a reduction by FOLD, four side by side.

alias Partial = vec4<VALUE>;

fn nothing() -> Partial {
    return vec4(identity_FOLD_VALUE());
}

fn partial_of(values: vec4<VALUE>, at: vec3<u32>, count: u32) -> Partial {
    return values;
}

fn only(partial: Partial, wanted: vec4<bool>) -> Partial {
    return select(nothing(), partial, wanted);
}

fn rotate(partial: Partial) -> Partial {
    return partial.yzwx;
}

fn merge(a: Partial, b: Partial) -> Partial {
    return vec4(
        FOLD_VALUE(a.x, b.x),
        FOLD_VALUE(a.y, b.y),
        FOLD_VALUE(a.z, b.z),
        FOLD_VALUE(a.w, b.w),
    );
}

fn before_terms(at: vec3<u32>) -> Partial {
    return nothing();
}

fn merge_term(total: Partial, next: Partial) -> Partial {
    return merge(total, next);
}

fn finish(partial: Partial, at: vec3<u32>, split: u32, count: u32) {
    write4_output(address_output(at) + split, stride_output(), count, partial);
}
