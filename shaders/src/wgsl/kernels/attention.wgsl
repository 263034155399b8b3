// What the kernels of flash attention share. A group takes QUERIES queries of one head, and walks the keys KEYS at a
// time with an online softmax: each query keeps its largest score, its total weight and its weighted values, and
// rescales the last two whenever the largest score grows.
//
// The outer axes count the heads, and each operand has its own rows and columns. Those of the launch are the
// output's. The first scalar is the scale.

// The largest score before any key, which is finite so that differences from it are no NaN.
const FLOOR = -0x1.fffffep127f;

// Finds the head of a group, and gives that and its first query. Late queries see the most keys, so they go first.
fn begin(group: u32) -> vec2<u32> {
    let blocks = divide_up(args.rows, QUERIES);
    begin_query(group / blocks);
    begin_key(group / blocks);
    begin_value(group / blocks);
    return vec2(group / blocks, (blocks - 1u - group % blocks) * QUERIES);
}

fn keys_seen(query: u32) -> u32 {
    return u32(clamp(i32(args.seen_by_first + query), 0, i32(args.keys)));
}

// The scores of the query `at.y` for the four keys from `at.z` on, of which those that it cannot see are hidden.
fn scores_of(dots: vec4<f32>, at: vec3<u32>) -> vec4<f32> {
    return select(vec4(identity_max_f32()), masked_scores(dots, at), at.z + LANES < vec4(keys_seen(at.y)));
}

// The same by the mask alone. The query and the keys may lie past the end.
fn masked_scores(dots: vec4<f32>, at: vec3<u32>) -> vec4<f32> {
    let hidden = vec4(identity_max_f32());
    var scores = dots * scalar_0();
    if HAS_mask {
        let key = min(at.z, (args.keys - 1u) & ~3u);
        let mask = vec4<f32>(load4_mask(vec3(at.x, min(at.y, args.rows - 1u), key), min(args.keys - key, 4u)));
        scores = select(scores + mask, select(hidden, scores, mask != vec4(0.0)), HIDES == 1u);
    }
    return scores;
}

// The query may lie past the last of so many.
fn seed_of(head: u32, query: u32, queries: u32) -> u32 {
    return load_seeds(vec3(head, min(query, queries - 1u), 0u));
}

// What dropout leaves of `numbers`, which belong to queries with these `seeds` and these `keys`. See `Attention::draw`.
fn kept(numbers: vec4<f32>, seeds: vec4<u32>, keys: vec4<u32>) -> vec4<f32> {
    var bits = seeds + keys * 0x9e3779b9u;
    bits = (bits ^ (bits >> vec4(16u))) * 0x85ebca6bu;
    bits = (bits ^ (bits >> vec4(13u))) * 0xc2b2ae35u;
    return select(numbers, vec4(0.0), vec4(HAS_seeds) & (vec4(args.threshold) > (bits >> vec4(8u))));
}

// The same for the query `at.y` and the four keys from `at.z` on.
fn kept_keys(numbers: vec4<f32>, at: vec3<u32>) -> vec4<f32> {
    return kept(numbers, vec4(seed_of(at.x, at.y, args.rows)), at.z + LANES);
}

fn lane_max(values: vec4<f32>) -> f32 {
    return max(max(values.x, values.y), max(values.z, values.w));
}

fn lane_sum(values: vec4<f32>) -> f32 {
    return (values.x + values.y) + (values.z + values.w);
}

fn store_mix(at: vec3<u32>, mix: vec4<f32>, total: f32) {
    if at.y < args.rows && at.z < args.columns {
        store4_output(at, vector_length(at.z), mix * select(div_f32(1.0, total), 0.0, is_zero_f32(total)));
    }
}
