// One gradient of flash attention, as tiled products. See attention_tiles.wgsl.
//
// The scores are the dot products of `own` and `walked` rows, and the gradients of the weights are those of `own_other`
// and `walked_other` rows. If OF_QUERIES, the own rows are queries and the gradient of the output. That walk is an online
// softmax too, and saves `statistics`: each query's shift, the inverse of its total weight, and its `mean`. Otherwise
// they are keys and values, the walk is over the queries of each of the heads that share those, `mask` is transposed,
// and `args.keys` counts queries. The result is the gradient of the values if OF_VALUES, and else that of the own rows.

// `other` chooses the pair of operands.
fn dots_of(other: bool, first_own: u32, first_walked: u32, item: u32) -> Dots {
    let length = select(args.head_dim, args.width, other);
    var dots: Dots;
    for (var done = 0u; done < length; done += 4u * DEPTH) {
        @unroll for (var fetch = 0u; fetch < FETCHES; fetch++) {
            let at = share_of(item, fetch) + vec2(0u, done);
            let own = vec2(first_own + at.x, at.y);
            let walked = vec2(first_walked + key_of_line(at.x), at.y);
            if other {
                fetched[2u * fetch] = fetch_vector_own_other(own, vec2(args.rows, length));
                fetched[2u * fetch + 1u] = fetch_vector_walked_other(walked, vec2(args.keys, length));
            } else {
                fetched[2u * fetch] = fetch_vector_own(own, vec2(args.rows, length));
                fetched[2u * fetch + 1u] = fetch_vector_walked(walked, vec2(args.keys, length));
            }
        }
        workgroupBarrier();
        stage_queries_and_keys(done, length, item);
        workgroupBarrier();
        add_dots(&dots, place_of(item));
    }
    return dots;
}

fn add_walked_rows(mixes: ptr<function, Mixes>, first_walked: u32, item: u32) {
    for (var done = 0u; done < KEYS / 4u; done += MIX_STEPS) {
        @unroll for (var fetch = 0u; fetch < DEPTH; fetch++) {
            let at = share_of_values(item, fetch) + vec2(first_walked + 4u * done, 0u);
            @if OF_VALUES {
                fetched[fetch] = fetch_vector_walked_other(at, vec2(args.keys, args.columns));
            } @else {
                fetched[fetch] = fetch_vector_walked(at, vec2(args.keys, args.columns));
            }
        }
        workgroupBarrier();
        stage_values(first_walked + 4u * done, item);
        workgroupBarrier();
        add_mixes(mixes, done, place_of(item));
    }
}

fn begin_head(head: u32) {
    begin_own(head);
    begin_walked(head);
    begin_own_other(head);
    begin_walked_other(head);
}

fn weight_at(row: u32, item: u32) -> u32 {
    return (place_of(item).x + row * RANKS) * 17u + place_of(item).y;
}

fn store_gradient(at: vec3<u32>, gradient: vec4<f32>) {
    if at.y < args.rows && at.z < args.columns {
        store4_output(at, vector_length(at.z), gradient);
    }
}

// Late queries see the most keys, so they go first.
fn walk_keys(group: u32, item: u32) {
    let blocks = divide_up(args.rows, QUERIES);
    let head = group / blocks;
    let first_query = (blocks - 1u - group % blocks) * QUERIES;
    let place = place_of(item);
    begin_head(head);
    var mixes: Mixes;
    var totals: PerQuery;
    var tops: PerQuery;
    var means: PerQuery;
    @unroll for (var row = 0u; row < ROWS; row++) {
        tops[row / 4u][row % 4u] = opaque_f32(FLOOR);
        means[row / 4u][row % 4u] = load_mean(vec3(head, min(first_query + place.x + row * RANKS, args.rows - 1u), 0u));
    }
    for (var first_key = 0u; first_key < keys_seen(first_query + QUERIES - 1u); first_key += KEYS) {
        var scores = dots_of(false, first_query, first_key, item);
        let before = tops;
        @unroll for (var row = 0u; row < ROWS; row++) {
            scores[row] = scores_of(scores[row], vec3(head, first_query + place.x + row * RANKS, first_key + 4u * place.y));
            tops[row / 4u][row % 4u] = max(before[row / 4u][row % 4u], lane_max(scores[row]));
        }
        tops = across_rank(tops, place, false);
        @unroll for (var row = 0u; row < ROWS; row++) {
            let fading = exp(before[row / 4u][row % 4u] - tops[row / 4u][row % 4u]);
            let own = exp(scores[row] - tops[row / 4u][row % 4u]);
            weights[weight_at(row, item)] = own;
            totals[row / 4u][row % 4u] = totals[row / 4u][row % 4u] * fading + lane_sum(own);
            @unroll for (var vector = 0u; vector < VECTORS; vector++) {
                mixes[row][vector] *= fading;
            }
        }
        let of_weights = dots_of(true, first_query, first_key, item);
        @unroll for (var row = 0u; row < ROWS; row++) {
            let at = vec3(head, first_query + place.x + row * RANKS, first_key + 4u * place.y);
            weights[weight_at(row, item)] *= kept_keys(of_weights[row], at) - means[row / 4u][row % 4u];
        }
        add_walked_rows(&mixes, first_key, item);
    }

    totals = across_rank(totals, place, true);
    @unroll for (var row = 0u; row < ROWS; row++) {
        let query = first_query + place.x + row * RANKS;
        let inverse = select(div_f32(1.0, totals[row / 4u][row % 4u]), 0.0, is_zero_f32(totals[row / 4u][row % 4u]));
        @unroll for (var vector = 0u; vector < VECTORS; vector++) {
            store_gradient(vec3(head, query, 4u * (place.y + 16u * vector)), mixes[row][vector] * inverse * scalar_0());
        }
        if query < args.rows && place.y == 0u {
            store4_statistics(vec3(head, query, 0u), 4u, vec4(tops[row / 4u][row % 4u], inverse, means[row / 4u][row % 4u], 0.0));
        }
    }
}

// Adds what a block of one head's queries gives the own keys.
fn take_queries(mixes: ptr<function, Mixes>, head: u32, first_key: u32, first_query: u32, item: u32) {
    let place = place_of(item);
    let queries = first_query + 4u * place.y + LANES;
    var of_queries: mat4x4<f32>;
    var seeds: vec4<u32>;
    @unroll for (var lane = 0u; lane < 4u; lane++) {
        of_queries[lane] = load4_statistics(vec3(head, min(queries[lane], args.keys - 1u), 0u), 4u);
        seeds[lane] = seed_of(head, queries[lane], args.keys);
    }
    let saved = transpose(of_queries);
    let dots = dots_of(false, first_key, first_query, item);
    @unroll for (var row = 0u; row < ROWS; row++) {
        let key = first_key + place.x + row * RANKS;
        let is_seen = (queries < vec4(args.keys)) & (vec4<i32>(queries + args.seen_by_first) > vec4(i32(key)));
        let own = exp(masked_scores(dots[row], vec3(head, key, queries.x)) - saved[0]) * saved[1];
        weights[weight_at(row, item)] = select(vec4(0.0), select(own, kept(own, seeds, vec4(key)), OF_VALUES == 1u), is_seen);
    }
    if OF_VALUES == 0u {
        let of_weights = dots_of(true, first_key, first_query, item);
        @unroll for (var row = 0u; row < ROWS; row++) {
            weights[weight_at(row, item)] *= kept(of_weights[row], seeds, vec4(first_key + place.x + row * RANKS)) - saved[2];
        }
    }
    add_walked_rows(mixes, first_query, item);
}

fn walk_queries(group: u32, item: u32) {
    let blocks = divide_up(args.rows, QUERIES);
    let first_head = group / blocks * args.sharing;
    let first_key = group % blocks * QUERIES;
    let first_seeing = u32(max(i32(first_key + 1u - args.seen_by_first), 0)) & ~3u;
    var mixes: Mixes;
    for (var head = first_head; head < first_head + args.sharing; head++) {
        begin_head(head);
        for (var first_query = first_seeing; first_query < args.keys; first_query += KEYS) {
            take_queries(&mixes, head, first_key, first_query, item);
        }
    }
    let place = place_of(item);
    @unroll for (var row = 0u; row < ROWS; row++) {
        @unroll for (var vector = 0u; vector < VECTORS; vector++) {
            let at = vec3(first_head, first_key + place.x + row * RANKS, 4u * (place.y + 16u * vector));
            store_gradient(at, mixes[row][vector] * select(scalar_0(), 1.0, OF_VALUES == 1u));
        }
    }
}

fn run(group: u32, item: u32) {
    @if OF_QUERIES {
        walk_keys(group, item);
    } @else {
        walk_queries(group, item);
    }
}
