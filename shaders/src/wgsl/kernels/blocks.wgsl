// Block-quantized weights, in the layout of core/src/blocks/packing.rs, a span of 32 at a time.
//
// `weight` gives the address of each row's first word, and `args` where its planes begin. The constants are the fields
// of the format's scheme.

const QUADS = 8u;
const SPAN = 4u * QUADS;
const PARAMETERS = 1u + HAS_MINIMUM;

// What a span's weights are made of.
struct Span {
    // With 8 low bits it takes both vectors, with 4 the first, and with 2 half of that.
    low: array<vec4<u32>, 2>,
    high: vec2<u32>,
    // Those of its two halves.
    scales: vec2<f32>,
    minimums: vec2<f32>,
}

// The scale and the minimum of a row's weight number `column`.
fn scale_and_minimum(row: u32, column: u32) -> vec2<f32> {
    let factor = column / select(256u, 32u, MULTIPLIER_BITS == 0u) * PARAMETERS;
    let halves = read_weight(row + args.factors + factor / 2u) >> (factor % 2u * 16u);
    let factors = vec2(decode_f16(halves), decode_f16(halves >> 16u));
    @if MULTIPLIER_BITS {
        let bit = column / SCALE_GROUP * PARAMETERS * MULTIPLIER_BITS;
        let pair = vec2(read_weight(row + args.multipliers + bit / 32u) >> (bit % 32u)) >> vec2(0u, MULTIPLIER_BITS);
        let bytes = bitcast<vec2<i32>>(pair << vec2(24u)) >> vec2(24u);
        return factors * select(vec2<f32>(bytes), vec2<f32>(pair & vec2(15u)), MULTIPLIER_BITS == 4u);
    } @else {
        return factors;
    }
}

fn fetch_span(row: u32, number: u32) -> Span {
    var span: Span;
    let low = row + number * LOW_BITS;
    if LOW_BITS == 2u {
        span.low[0] = vec4(read_weight(low), read_weight(low + 1u), 0u, 0u);
    } else {
        span.low[0] = read_vector_weight(low / 4u);
    }
    if LOW_BITS == 8u {
        span.low[1] = read_vector_weight(low / 4u + 1u);
    }
    @unroll for (var word = 0u; word < HIGH_BITS; word++) {
        span.high[word] = read_weight(row + args.high + number * HIGH_BITS + word);
    }
    let first = scale_and_minimum(row, number * SPAN);
    var second = first;
    if SCALE_GROUP < SPAN {
        second = scale_and_minimum(row, number * SPAN + SCALE_GROUP);
    }
    span.scales = vec2(first.x, second.x);
    span.minimums = vec2(first.y, second.y);
    return span;
}

// The field of `bits` that each byte of `word` has for `quad`.
fn fields_of(word: u32, bits: u32, quad: u32) -> vec4<u32> {
    return (vec4(word) >> (LANES * 8u + quad * bits % 8u)) & vec4((1u << bits) - 1u);
}

fn levels_of(codes: vec4<u32>) -> vec4<f32> {
    @if NONLINEAR {
        // Each word has four levels, as signed bytes.
        let is_odd = (codes & vec4(4u)) != vec4(0u);
        let negative = select(vec4(0xBFAD9881u), vec4(0xF6EADDCFu), is_odd);
        let positive = select(vec4(0x26190D01u), vec4(0x71594535u), is_odd);
        let moved = select(negative, positive, codes >= vec4(8u)) << (24u - codes % 4u * 8u);
        return vec4<f32>(bitcast<vec4<i32>>(moved) >> vec4(24u));
    } @else {
        return vec4<f32>(bitcast<vec4<i32>>(codes - ZERO_POINT));
    }
}

// The weights of one of a span's eight quads.
fn weights_of(span: Span, quad: u32) -> vec4<f32> {
    let word = quad * LOW_BITS / 8u;
    var codes = fields_of(select(span.low[0], span.low[1], word >= 4u)[word % 4u], LOW_BITS, quad);
    @if HIGH_BITS {
        codes |= fields_of(span.high[quad * HIGH_BITS / 8u], HIGH_BITS, quad) << vec4(LOW_BITS);
    }
    @if HAS_MINIMUM {
        return levels_of(codes) * span.scales[quad / 4u] - span.minimums[quad / 4u];
    } @else {
        return levels_of(codes) * span.scales[quad / 4u];
    }
}
