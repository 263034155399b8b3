// The cooperative matrices of a subgroup: fragments of FRAGMENT x FRAGMENT, of the type MATRIX.

alias Left = MATRIX<f16, A>;
alias Right = MATRIX<f16, B>;
alias Sums = MATRIX<f32, C>;

// Eight f16, which move together.
struct Piece {
    low: vec4<f16>,
    high: vec4<f16>,
}

fn piece_of(bits: vec4<u32>) -> Piece {
    return Piece(bitcast<vec4<f16>>(bits.xy), bitcast<vec4<f16>>(bits.zw));
}
