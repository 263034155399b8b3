// Flash attention in f16 on the device's matrix units, for heads of up to HEAD columns. See attention.wgsl.
//
// A subgroup takes a fragment's height of the queries, and keeps them in fragments. The elements of a cooperative
// matrix cannot be reached, so each product passes through workgroup memory, KEYS columns at a time. There SHARERS
// neighbouring invocations take each query, and each of them SHARE of those columns' vectors.
//
// A head is HEAD_FRAGMENTS fragments or CHUNKS times KEYS wide, and a block of keys BLOCK_FRAGMENTS fragments.

const NEEDS_SUBGROUP_ORDER = true;

const QUERIES = 64u;
const SHARERS = SUBGROUP / FRAGMENT;
const PIECES = HEAD / 8u;
// In vectors, with padding that spreads the rows over the banks.
const PITCH = HEAD / 4u + 2u;
const BLOCK_PITCH = KEYS / 4u + 2u;

// At first the queries. Then a block of keys, and its values.
var<workgroup> operands: array<vec4<f16>, 2u * KEYS * PITCH>;
var<workgroup> products: array<vec4<f32>, QUERIES * BLOCK_PITCH>;
var<workgroup> weights: array<vec4<f16>, QUERIES * BLOCK_PITCH>;

// The row and the column of an invocation's `fetch`th piece.
fn share_of(item: u32, fetch: u32) -> vec2<u32> {
    let number = item + fetch * GROUP;
    return vec2(number / PIECES, number % PIECES * 8u);
}

fn stage(bits: vec4<u32>, at: vec2<u32>, is_inside: bool) {
    let piece = piece_of(select(vec4<u32>(), bits, is_inside));
    operands[at.x * PITCH + at.y / 4u] = piece.low;
    operands[at.x * PITCH + at.y / 4u + 1u] = piece.high;
}

alias Fetched = array<array<vec4<u32>, 2>, FETCHES>;

fn fetch_block(first_key: u32, item: u32) -> Fetched {
    var fetched: Fetched;
    @unroll for (var fetch = 0u; fetch < FETCHES; fetch++) {
        let at = share_of(item, fetch) + vec2(first_key, 0u);
        fetched[fetch][0] = fetch_piece_key(at, vec2(args.keys, args.head_dim));
        fetched[fetch][1] = fetch_piece_value(at, vec2(args.keys, args.columns));
    }
    return fetched;
}

fn run(group: u32, item: u32) {
    let start = begin(group);
    let strip = item / SUBGROUP * FRAGMENT;
    let query = start.y + item / SHARERS;
    let own = item / SHARERS * BLOCK_PITCH + item % SHARERS;

    for (var fetch = 0u; fetch < QUERIES * PIECES / GROUP; fetch++) {
        let at = share_of(item, fetch);
        stage(fetch_piece_query(at + vec2(start.y, 0u), vec2(args.rows, args.head_dim)), at, at.y < args.head_dim);
    }
    var next = fetch_block(0u, item);
    workgroupBarrier();
    var queries: array<Left, HEAD_FRAGMENTS>;
    @unroll for (var k = 0u; k < HEAD_FRAGMENTS; k++) {
        queries[k] = coopLoadT<Left>(&operands[strip * PITCH + k * FRAGMENT / 4u], PITCH);
    }

    var zeros: Sums;
    var mixes: array<array<vec4<f32>, SHARE>, CHUNKS>;
    var top = opaque_f32(FLOOR);
    var total = 0.0f;
    for (var first_key = 0u; first_key < keys_seen(start.y + QUERIES - 1u); first_key += KEYS) {
        workgroupBarrier();
        @unroll for (var fetch = 0u; fetch < FETCHES; fetch++) {
            let at = share_of(item, fetch);
            stage(next[fetch][0], at, at.y < args.head_dim);
            stage(next[fetch][1], at + vec2(KEYS, 0u), first_key + at.x < args.keys);
        }
        workgroupBarrier();
        next = fetch_block(first_key + KEYS, item);

        @unroll for (var j = 0u; j < BLOCK_FRAGMENTS; j++) {
            var dots = zeros;
            @unroll for (var k = 0u; k < HEAD_FRAGMENTS; k++) {
                let keys = coopLoad<Right>(&operands[j * FRAGMENT * PITCH + k * FRAGMENT / 4u], PITCH);
                dots = coopMultiplyAdd(queries[k], keys, dots);
            }
            coopStoreT(dots, &products[strip * BLOCK_PITCH + j * FRAGMENT / 4u], BLOCK_PITCH);
        }
        workgroupBarrier();

        let before = top;
        var scores: array<vec4<f32>, SHARE>;
        @unroll for (var i = 0u; i < SHARE; i++) {
            let key = first_key + 4u * (i * SHARERS + item % SHARERS);
            scores[i] = scores_of(products[own + i * SHARERS], vec3(start.x, query, key));
            top = max(top, lane_max(scores[i]));
        }
        top = max(top, subgroupShuffleXor(top, SHARERS - 1u));
        let fading = exp(before - top);
        total *= fading;
        @unroll for (var i = 0u; i < SHARE; i++) {
            let unrounded = exp(scores[i] - top);
            total += lane_sum(unrounded);
            weights[own + i * SHARERS] = vec4<f16>(unrounded);
        }

        @unroll for (var chunk = 0u; chunk < CHUNKS; chunk++) {
            workgroupBarrier();
            var lefts: array<Left, BLOCK_FRAGMENTS>;
            @unroll for (var k = 0u; k < BLOCK_FRAGMENTS; k++) {
                lefts[k] = coopLoadT<Left>(&weights[strip * BLOCK_PITCH + k * FRAGMENT / 4u], BLOCK_PITCH);
            }
            @unroll for (var j = 0u; j < BLOCK_FRAGMENTS; j++) {
                var sums = zeros;
                @unroll for (var k = 0u; k < BLOCK_FRAGMENTS; k++) {
                    const SLOT = (KEYS + k * FRAGMENT) * PITCH + (chunk * KEYS + j * FRAGMENT) / 4u;
                    sums = coopMultiplyAdd(lefts[k], coopLoadT<Right>(&operands[SLOT], PITCH), sums);
                }
                coopStoreT(sums, &products[strip * BLOCK_PITCH + j * FRAGMENT / 4u], BLOCK_PITCH);
            }
            workgroupBarrier();
            @unroll for (var i = 0u; i < SHARE; i++) {
                mixes[chunk][i] = mixes[chunk][i] * fading + products[own + i * SHARERS];
            }
        }
    }

    total += select(0.0, subgroupShuffleXor(total, 1u), SHARERS == 2u);
    @unroll for (var chunk = 0u; chunk < CHUNKS; chunk++) {
        @unroll for (var i = 0u; i < SHARE; i++) {
            let column = chunk * KEYS + 4u * (i * SHARERS + item % SHARERS);
            store_mix(vec3(start.x, query, column), mixes[chunk][i], total);
        }
    }
}
