// Attention for one query in each group, as in decoding. The outer axes end with the queries, the rows
// are the keys, and the columns are those of the output. The first scalar is the scale.
//
// The group takes GROUP keys at a time, and each invocation scores one. Then `args.vectors` neighbours
// take a vector of the columns each, and each such band of the group takes a share of the keys. An
// invocation's sums are relative to the largest score that it has seen, or to FLOOR.
//
// If SPLIT, the outermost axis counts `args.splits` ranges of the keys, each `args.keys_per_split` long (flash-decoding).
// After the last vector of its sums, a row of the output then has their largest score and their total weight, for
// attention_merge.wgsl.

const FLOOR = -0x1.fffffep127f;

var<workgroup> scores: array<f32, GROUP>;
var<workgroup> tops: array<vec2<f32>, GROUP>;
var<workgroup> mixes: array<vec4<f32>, GROUP>;

fn score_of(outer: u32, key: u32) -> f32 {
    var terms = vec4<f32>();
    for (var at = 0u; at < args.head_dim; at += 4u) {
        let count = min(args.head_dim - at, 4u);
        let products = load4_query(vec3(outer, 0u, at), count) * load4_key(vec3(outer, key, at), count);
        terms += select(vec4<f32>(), products, LANES < vec4(count));
    }
    let score = ((terms.x + terms.y) + (terms.z + terms.w)) * scalar_0();
    if !HAS_mask {
        return score;
    }
    let mask = f32(load_mask(vec3(outer, key, 0u)));
    return select(score + mask, select(identity_max_f32(), score, mask != 0.0), HIDES == 1u);
}

fn run(group: u32, item: u32) {
    let start = group / (args.groups / args.splits) * args.keys_per_split;
    let end = min(start + args.keys_per_split, args.rows);
    let seen = u32(clamp(i32(args.seen_by_first + group % args.queries), 0, i32(end)));
    let bands = GROUP / args.vectors;
    let band = item / args.vectors;
    let column = min(item % args.vectors * 4u, (args.columns - 1u) & ~3u);

    var top = opaque_f32(FLOOR);
    var total = 0.0f;
    var mix = vec4<f32>();
    for (var first = start; first < seen; first += GROUP) {
        let count = min(seen - first, GROUP);
        workgroupBarrier();
        scores[item] = score_of(group, first + min(item, count - 1u));
        workgroupBarrier();

        let before = top;
        for (var key = band; key < count; key += bands) {
            top = max(top, scores[key]);
        }
        let fading = exp_not_positive_f32(before - top);
        total *= fading;
        mix *= fading;
        for (var key = band; key < count; key += bands) {
            let weight = exp_not_positive_f32(scores[key] - opaque_f32(top));
            total += weight;
            mix += weight * load4_value(vec3(group, first + key, column), vector_length(column));
        }
    }

    tops[item] = vec2(top, total);
    mixes[item] = mix;
    workgroupBarrier();
    if item * 4u >= args.columns {
        return;
    }
    for (var other = item; other < GROUP; other += args.vectors) {
        top = max(top, tops[other].x);
    }
    total = 0.0;
    mix = vec4<f32>();
    for (var other = item; other < GROUP; other += args.vectors) {
        let fading = exp_not_positive_f32(tops[other].x - top);
        total += fading * tops[other].y;
        mix += fading * mixes[other];
    }
    @if SPLIT {
        store4_output(vec3(group, 0u, column), 4u, mix);
        if item == 0u {
            store4_output(vec3(group, 0u, divide_up(args.columns, 4u) * 4u), 4u, vec4(top, total, 0.0, 0.0));
        }
    } @else {
        let inverse = select(div_f32(1.0, total), 0.0, is_zero_f32(total));
        store4_output(vec3(group, 0u, column), vector_length(column), mix * inverse);
    }
}
