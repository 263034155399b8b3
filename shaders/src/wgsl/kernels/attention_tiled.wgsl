// Flash attention as two tiled products for each block of keys. See attention_tiles.wgsl.

fn fetch_queries_and_keys(first_query: u32, first_key: u32, first_column: u32, item: u32) {
    @unroll for (var fetch = 0u; fetch < FETCHES; fetch++) {
        let at = share_of(item, fetch) + vec2(0u, first_column);
        if fetch * GROUP < QUERIES * DEPTH {
            fetched[2u * fetch] = fetch_vector_query(at + vec2(first_query, 0u), vec2(args.rows, args.head_dim));
        }
        let key = first_key + key_of_line(at.x);
        fetched[2u * fetch + 1u] = fetch_vector_key(vec2(key, at.y), vec2(args.keys, args.head_dim));
    }
}

fn fetch_values(first_key: u32, item: u32) {
    @unroll for (var fetch = 0u; fetch < DEPTH; fetch++) {
        let at = share_of_values(item, fetch) + vec2(first_key, 0u);
        fetched[fetch] = fetch_vector_value(at, vec2(args.keys, args.columns));
    }
}

// The first queries and keys have been fetched, and the first values will have been.
fn dots_with_keys(first_query: u32, first_key: u32, item: u32) -> Dots {
    let place = place_of(item);
    var dots: Dots;
    for (var done = 0u; done < args.head_dim; done += 4u * DEPTH) {
        workgroupBarrier();
        stage_queries_and_keys(done, args.head_dim, item);
        workgroupBarrier();
        if done + 4u * DEPTH < args.head_dim {
            fetch_queries_and_keys(first_query, first_key, done + 4u * DEPTH, item);
        } else {
            fetch_values(first_key, item);
        }
        add_dots(&dots, place);
    }
    return dots;
}

// The first values have been fetched, and the next block's first queries and keys will have been.
fn add_weighted_values(mixes: ptr<function, Mixes>, first_query: u32, first_key: u32, item: u32) {
    let place = place_of(item);
    for (var done = 0u; done < KEYS / 4u; done += MIX_STEPS) {
        workgroupBarrier();
        stage_values(first_key + 4u * done, item);
        workgroupBarrier();
        if done + MIX_STEPS < KEYS / 4u {
            fetch_values(first_key + 4u * (done + MIX_STEPS), item);
        } else {
            fetch_queries_and_keys(first_query, first_key + KEYS, 0u, item);
        }
        add_mixes(mixes, done, place);
    }
}

fn run(group: u32, item: u32) {
    let start = begin(group);
    let place = place_of(item);
    var mixes: Mixes;
    var totals: PerQuery;
    var tops: PerQuery;
    @unroll for (var quad = 0u; quad < QUADS; quad++) {
        tops[quad] = vec4(opaque_f32(FLOOR));
    }
    fetch_queries_and_keys(start.y, 0u, 0u, item);
    for (var first_key = 0u; first_key < keys_seen(start.y + QUERIES - 1u); first_key += KEYS) {
        var scores = dots_with_keys(start.y, first_key, item);
        let before = tops;
        @unroll for (var row = 0u; row < ROWS; row++) {
            let at = vec3(start.x, start.y + place.x + row * RANKS, first_key + 4u * place.y);
            scores[row] = scores_of(scores[row], at);
            tops[row / 4u][row % 4u] = max(before[row / 4u][row % 4u], lane_max(scores[row]));
        }
        tops = across_rank(tops, place, false);
        @unroll for (var row = 0u; row < ROWS; row++) {
            let top = tops[row / 4u][row % 4u];
            let fading = exp(before[row / 4u][row % 4u] - top);
            let own = exp(scores[row] - top);
            let at = vec3(start.x, start.y + place.x + row * RANKS, first_key + 4u * place.y);
            weights[(place.x + row * RANKS) * 17u + place.y] = kept_keys(own, at);
            totals[row / 4u][row % 4u] = totals[row / 4u][row % 4u] * fading + lane_sum(own);
            @unroll for (var vector = 0u; vector < VECTORS; vector++) {
                mixes[row][vector] *= fading;
            }
        }
        add_weighted_values(&mixes, start.y, first_key, item);
    }

    totals = across_rank(totals, place, true);
    @unroll for (var row = 0u; row < ROWS; row++) {
        @unroll for (var vector = 0u; vector < VECTORS; vector++) {
            let at = vec3(start.x, start.y + place.x + row * RANKS, 4u * (place.y + 16u * vector));
            store_mix(at, mixes[row][vector], totals[row / 4u][row % 4u]);
        }
    }
}
