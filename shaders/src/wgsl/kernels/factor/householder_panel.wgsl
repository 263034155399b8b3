// The Householder QR factorisation of a panel of at most PANEL columns, in place in `output`, by a group for each
// matrix. An invocation keeps to its own ITEM_ROWS rows, so only sums pass between them. It holds four columns at a
// time in registers, applies the earlier reflections to them, and then finds theirs.

var<private> strip: array<vec4<VALUE>, ITEM_ROWS>;
var<private> vector: array<VALUE, ITEM_ROWS>;
var<workgroup> own_scales: array<VALUE, 32>;

fn reflect_strip(step: u32, item: u32) {
    var dots = vec4<VALUE>();
    @unroll for (var i = 0u; i < ITEM_ROWS; i++) {
        dots += vector[i] * strip[i];
    }
    let sums = across_group(dots, item, true);
    let weights = sums * own_scales[step];
    @unroll for (var i = 0u; i < ITEM_ROWS; i++) {
        strip[i] -= vector[i] * weights;
    }
}

// Finishes column `step`, which is the strip's first, and leaves its reflection in `vector`.
fn finish_column(matrix: u32, step: u32, item: u32) {
    var largest = VALUE(0);
    @unroll for (var i = 0u; i < ITEM_ROWS; i++) {
        largest = max(largest, select(VALUE(0), abs(strip[i].x), i * GROUP + item >= step));
    }
    let unit = unit_of(largest, item);
    var own = vec4<VALUE>();
    @unroll for (var i = 0u; i < ITEM_ROWS; i++) {
        vector[i] = select(VALUE(0), opaque_VALUE(div_VALUE(strip[i].x, unit)), i * GROUP + item >= step);
        own += terms_of(vector[i], i * GROUP + item == step);
    }
    let found = reflector_of(own, item);
    @unroll for (var i = 0u; i < ITEM_ROWS; i++) {
        let row = i * GROUP + item;
        vector[i] = select(div_VALUE(vector[i], found.lead), VALUE(1), row == step);
        if row < args.rows {
            let element = select(vector[i], found.image * unit, row == step);
            store_output(vec3(matrix, row, step), select(element, strip[i].x, row < step || found.is_clear));
        }
    }
    if item == 0u {
        own_scales[step] = found.scale;
        store_scales(vec3(matrix, 0u, step), found.scale);
    }
}

fn run(matrix: u32, item: u32) {
    for (var first = 0u; first < args.columns; first += 4u) {
        @unroll for (var i = 0u; i < ITEM_ROWS; i++) {
            strip[i] = vec4<VALUE>();
            if i * GROUP + item < args.rows {
                strip[i] = load4_output(vec3(matrix, i * GROUP + item, first), vector_length(first));
            }
        }
        for (var step = 0u; step < first; step++) {
            @unroll for (var i = 0u; i < ITEM_ROWS; i++) {
                let row = i * GROUP + item;
                vector[i] = select(VALUE(0), VALUE(1), row == step);
                if row > step && row < args.rows {
                    vector[i] = load_output(vec3(matrix, row, step));
                }
            }
            reflect_strip(step, item);
        }
        for (var step = first; step < min(first + 4u, args.columns); step++) {
            finish_column(matrix, step, item);
            reflect_strip(step, item);
            @unroll for (var i = 0u; i < ITEM_ROWS; i++) {
                strip[i] = strip[i].yzww;
            }
        }
    }
}
