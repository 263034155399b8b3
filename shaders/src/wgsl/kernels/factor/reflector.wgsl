// Finding a Householder reflection, by a whole group. The first scalar is the smallest normal number.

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

// The unit for a column, from the `largest` of the invocation's elements. In it no square overflows, and none that
// matters underflows.
fn unit_of(largest: VALUE, item: u32) -> VALUE {
    let of_all = across_group(vec4(largest), item, false).x;
    return select(of_all, VALUE(1), of_all < scalar_0());
}

// What an element in that unit adds to the sums of `reflector_of`: the squares of the tail, and the head.
fn terms_of(value: VALUE, is_head: bool) -> vec4<VALUE> {
    return select(vec4(value * value, 0, 0, 0), vec4(0, value, 0, 0), is_head);
}

// Unless the column is clear already, its head becomes `image`, and its tail over `lead` is that of the vector.
struct Reflector {
    is_clear: bool,
    scale: VALUE,
    image: VALUE,
    lead: VALUE,
}

fn reflector_of(own: vec4<VALUE>, item: u32) -> Reflector {
    let sums = across_group(own, item, true);
    if is_zero_VALUE(sums.x) {
        return Reflector(true, 0, 0, 1);
    }
    let head = sums.y;
    let length = sqrt_VALUE(head * head + sums.x);
    let image = select(-length, length, head < 0);
    let lead = opaque_VALUE(head - image);
    return Reflector(false, -div_VALUE(lead, image), image, lead);
}
