// Finding a Householder reflection in place in `output`, by a whole group. An invocation keeps to its own rows. The
// first scalar is the smallest normal number.

var<workgroup> exchange: array<vec4<VALUE>, GROUP + 16u>;

fn fold_of_sixteen(first: u32, spacing: u32, summed: bool) -> vec4<VALUE> {
    var total = exchange[first];
    @unroll for (var i = 0u; i < 15u; i++) {
        let next = exchange[first + (i + 1u) * spacing];
        total = select(max(total, next), total + next, summed);
    }
    return total;
}

// The sums of what the group's invocations pass, or else the largest.
fn across_group(own: vec4<VALUE>, item: u32, summed: bool) -> vec4<VALUE> {
    exchange[item] = own;
    workgroupBarrier();
    if item < 16u {
        exchange[GROUP + item] = fold_of_sixteen(item, 16u, summed);
    }
    workgroupBarrier();
    return fold_of_sixteen(GROUP, 1u, summed);
}

// The invocation's first row from `row` on.
fn own_from(row: u32, item: u32) -> u32 {
    return item + select(0u, GROUP, item < row);
}

// Turns a `column` from row `step` on into its reflection's vector, and returns the reflection's scale.
fn reflect_column(matrix: u32, step: u32, column: u32, item: u32) -> VALUE {
    var largest = VALUE(0);
    for (var row = own_from(step, item); row < args.rows; row += GROUP) {
        largest = max(largest, abs(load_output(vec3(matrix, row, column))));
    }
    // In units of the largest element, no square overflows, and none that matters underflows.
    largest = across_group(vec4(largest), item, false).x;
    let unit = select(largest, VALUE(1), largest < scalar_0());
    var own = vec4<VALUE>();
    for (var row = own_from(step, item); row < args.rows; row += GROUP) {
        let value = div_VALUE(load_output(vec3(matrix, row, column)), unit);
        own += select(vec4(value * value, 0, 0, 0), vec4(0, value, 0, 0), row == step);
    }
    let sums = across_group(own, item, true);
    if is_zero_VALUE(sums.x) {
        return VALUE(0);
    }
    let head = sums.y;
    let length = sqrt_VALUE(head * head + sums.x);
    let image = select(-length, length, head < 0);
    let lead = opaque_VALUE(head - image);
    for (var row = own_from(step, item); row < args.rows; row += GROUP) {
        let at = vec3(matrix, row, column);
        let element = div_VALUE(opaque_VALUE(div_VALUE(load_output(at), unit)), lead);
        store_output(at, select(element, image * unit, row == step));
    }
    return -div_VALUE(lead, image);
}
