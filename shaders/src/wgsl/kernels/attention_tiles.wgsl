// What the passes of flash attention share as tiled products. In the walk over the queries, those and the keys trade
// places. See attention.wgsl.
//
// The invocations stand 16 abreast in RANKS ranks. Each has ROWS queries, which are RANKS apart; a vector of
// the block's keys; and VECTORS vectors of the output's columns. The queries and the keys pass through workgroup
// memory DEPTH vectors of a head at a time, and the values MIX_STEPS vectors of keys at a time.

const RANKS = GROUP / 16u;
const QUERIES = RANKS * ROWS;
const KEYS = 64u;
const PITCH = DEPTH + 1u;
const MIX_PITCH = 16u * VECTORS;

// The queries and then the keys, or else the values.
var<workgroup> operands: array<vec4<f32>, max((QUERIES + KEYS) * PITCH, 4u * MIX_STEPS * MIX_PITCH)>;
var<workgroup> weights: array<vec4<f32>, QUERIES * 17u>;
// A vector for each four queries of each invocation.
var<workgroup> exchange: array<vec4<f32>, QUERIES / 4u * 17u>;

// A number for each of an invocation's queries.
alias PerQuery = array<vec4<f32>, QUADS>;

// Each 32 neighbours cover 4 ranks of 8, so that they read few different vectors.
fn place_of(item: u32) -> vec2<u32> {
    return vec2(item / 64u * 4u + item % 32u / 8u, item / 32u % 2u * 8u + item % 8u);
}

// The sums of what the invocations of a rank pass, or else the largest.
fn across_rank(own: PerQuery, place: vec2<u32>, summed: bool) -> PerQuery {
    @unroll for (var quad = 0u; quad < QUADS; quad++) {
        exchange[(quad * RANKS + place.x) * 17u + place.y] = own[quad];
    }
    workgroupBarrier();
    var folded: PerQuery;
    @unroll for (var quad = 0u; quad < QUADS; quad++) {
        @unroll for (var other = 0u; other < 16u; other++) {
            let next = exchange[(quad * RANKS + place.x) * 17u + other];
            folded[quad] = select(select(max(folded[quad], next), folded[quad] + next, summed), next, other == 0u);
        }
    }
    return folded;
}

// What is on its way to `operands`, while the stage before it is multiplied: the queries and the keys in turn, or
// the values.
var<private> fetched: array<vec4<f32>, DEPTH>;

// The line and the column of an invocation's `fetch`th vector of queries or keys.
fn share_of(item: u32, fetch: u32) -> vec2<u32> {
    return vec2(item / DEPTH + fetch * (GROUP / DEPTH), item % DEPTH * 4u);
}

// The keys of a vector stand 16 lines apart.
fn key_of_line(line: u32) -> u32 {
    return line % 16u * 4u + line / 16u;
}

// The row and the column of an invocation's `fetch`th vector of values.
fn share_of_values(item: u32, fetch: u32) -> vec2<u32> {
    return vec2(item / MIX_PITCH + fetch * (GROUP / MIX_PITCH), item % MIX_PITCH * 4u);
}

// Their rows are `length` long.
fn stage_queries_and_keys(first_column: u32, length: u32, item: u32) {
    @unroll for (var fetch = 0u; fetch < FETCHES; fetch++) {
        let at = share_of(item, fetch);
        let is_inside = first_column + at.y + LANES < vec4(length);
        if (fetch + 1u) * GROUP <= QUERIES * DEPTH || (fetch * GROUP < QUERIES * DEPTH && at.x < QUERIES) {
            operands[at.x * PITCH + at.y / 4u] = select(vec4<f32>(), fetched[2u * fetch], is_inside);
        }
        operands[(QUERIES + at.x) * PITCH + at.y / 4u] = select(vec4<f32>(), fetched[2u * fetch + 1u], is_inside);
    }
}

fn stage_values(first_key: u32, item: u32) {
    @unroll for (var fetch = 0u; fetch < DEPTH; fetch++) {
        let is_inside = first_key + share_of_values(item, fetch).x < args.keys;
        operands[item + fetch * GROUP] = select(vec4<f32>(), fetched[fetch], is_inside);
    }
}

fn add_mix(sum: vec4<f32>, vectors: mat4x4<f32>, by: vec4<f32>) -> vec4<f32> {
    let half = fma(vectors[1], by.yyyy, fma(vectors[0], by.xxxx, sum));
    return fma(vectors[3], by.wwww, fma(vectors[2], by.zzzz, half));
}

alias Mixes = array<array<vec4<f32>, VECTORS>, ROWS>;

alias Dots = array<vec4<f32>, ROWS>;

// Adds the products of the queries and the keys that are staged.
fn add_dots(dots: ptr<function, Dots>, place: vec2<u32>) {
    for (var pair = 0u; pair < DEPTH; pair += 2u) {
        @unroll for (var which = 0u; which < 2u; which++) {
            let step = pair + which;
            var keys: mat4x4<f32>;
            @unroll for (var i = 0u; i < 4u; i++) {
                keys[i] = operands[place.y * PITCH + ((QUERIES + 16u * i) * PITCH + step)];
            }
            let columns = transpose(keys);
            @unroll for (var row = 0u; row < ROWS; row++) {
                dots[row] = add_mix(dots[row], columns, operands[place.x * PITCH + (row * RANKS * PITCH + step)]);
            }
        }
    }
}

// Adds the values that are staged, which are those from the block's vector of keys number `done` on.
fn add_mixes(mixes: ptr<function, Mixes>, done: u32, place: vec2<u32>) {
    for (var pair = 0u; pair < MIX_STEPS; pair += 2u) {
        @unroll for (var which = 0u; which < 2u; which++) {
            let step = pair + which;
            @unroll for (var vector = 0u; vector < VECTORS; vector++) {
                var values: mat4x4<f32>;
                @unroll for (var i = 0u; i < 4u; i++) {
                    values[i] = operands[place.y + ((4u * step + i) * MIX_PITCH + 16u * vector)];
                }
                @unroll for (var row = 0u; row < ROWS; row++) {
                    let by = weights[place.x * 17u + done + (row * RANKS * 17u + step)];
                    mixes[row][vector] = add_mix(mixes[row][vector], values, by);
                }
            }
        }
    }
}
