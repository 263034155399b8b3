// The first half of a turn of Householder's reduction to a band, by a group for each matrix: it brings the first column
// of `rest` up to date in `output`, and finds the reflection that clears it. See band.wgsl.

fn run(matrix: u32, item: u32) {
    let is_owed = args.turn > 0u;
    var overlap = VALUE(0);
    if SYMMETRIC == 1u {
        for (var row = item; row < args.rows && is_owed; row += GROUP) {
            overlap += load_vectors(vec3(matrix, earlier_v(), row)) * load_vectors(vec3(matrix, PRODUCT, row));
        }
        let scale = load_scales(vec3(matrix, 0u, max(args.turn, 1u) - 1u));
        overlap = across_group(vec4(overlap), item, true).x * scale / 2;
    }
    let first_w = load_vectors(vec3(matrix, PRODUCT, 0u)) - overlap;
    var largest = VALUE(0);
    for (var row = item; row < args.rows; row += GROUP) {
        var value = load_rest(vec3(matrix, row, 0u));
        if is_owed {
            let v = select(VALUE(0), load_vectors(vec3(matrix, earlier_v(), row)), SYMMETRIC == 1u);
            let w = load_vectors(vec3(matrix, PRODUCT, row)) - overlap * v;
            store_vectors(vec3(matrix, W, row), w);
            value = updated(value, vec2(v, w), vec2(1, first_w));
        }
        store_output(vec3(matrix, row, 0u), value);
        largest = max(largest, select(VALUE(0), abs(value), row >= SYMMETRIC));
    }

    // An invocation keeps to its own rows. The head is row SYMMETRIC.
    let first = item + select(0u, GROUP, item < SYMMETRIC);
    let unit = unit_of(largest, item);
    var own = vec4<VALUE>();
    for (var row = first; row < args.rows; row += GROUP) {
        own += terms_of(div_VALUE(load_output(vec3(matrix, row, 0u)), unit), row == SYMMETRIC);
    }
    let found = reflector_of(own, item);
    for (var row = first; row < args.rows; row += GROUP) {
        let v = div_VALUE(opaque_VALUE(div_VALUE(load_output(vec3(matrix, row, 0u)), unit)), found.lead);
        store_vectors(vec3(matrix, latest_v(), row - SYMMETRIC), select(v, VALUE(1), row == SYMMETRIC));
        if !found.is_clear {
            store_output(vec3(matrix, row, 0u), select(v, found.image * unit, row == SYMMETRIC));
        }
    }
    if item == 0u {
        store_scales(vec3(matrix, 0u, args.turn), found.scale);
    }
}
