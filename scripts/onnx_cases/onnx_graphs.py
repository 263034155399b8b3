"""Cases for control flow, functions and sequences, and for what is rewritten at loading.

Those named `fused-..` must reach a kernel of the library's. Those named `unfused-..` look
alike, and must not.
"""

from collections.abc import Iterator

import numpy as np
from onnx_case import Case, case, f32, positive, real


def cases() -> Iterator[Case]:
    for family in (control, sequences, functions, norms, attention, weights):
        yield from family()


def control() -> Iterator[Case]:
    x = real(4, 3)
    branches = """double = Add (x, x)
        y = If (c) <then_branch = a () => (float[?,?] r) { r = Neg (double) },
                    else_branch = b () => (float[?,?] r) { r = Identity (x) }>"""
    yield case("if-then", branches, x=x, c=True)
    yield case("if-else", branches, x=x, c=False)
    loop = """y, y1, y2 = Loop (n, GO, a, b) <body =
        turn (int64 i, bool c, float[3] p, float[3] q)
        => (bool go, float[3] q1, float[3] sum, float[3] row) {
            row = Gather (x, i)  sum = Add (p, row)  q1 = Identity (q)  go = Less (i, LAST) }>"""
    yield case("loop-counted", loop, x=x, n=3, a=x[0], b=x[1], GO=True, LAST=9)
    yield case("loop-stopped", loop, x=x, n=9, a=x[0], b=x[1], GO=True, LAST=1)
    yield case("loop-never", loop, x=x, n=0, a=x[0], b=x[1], GO=True, LAST=1)
    step = """body = turn (float[4] sum, float[4] column) => (float[4] next, float[4] seen) {
        next = Add (sum, column)  seen = Neg (next) }, num_scan_inputs = 1"""
    axes = "scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1]"
    yield case("scan", f"y, y1 = Scan (s, x) <{step}, {axes}>", s=real(4), x=x)
    batched = f"y, y1 = Scan (n, s, x) <{step}>"
    yield case("scan-8", batched, n=[3, 1], s=real(2, 4), x=real(2, 3, 4)).at(8)
    shaped = """s = Shape (x)  rows = Gather (s, ZERO)  all = Range (ZERO, rows, ONE)
        u = Unsqueeze (rows, FIRST)  to = Pad (u, FRONT, REST)  r = Reshape (x, to)
        c = Cast <to = 1> (all)  y = Add (r, c)"""
    yield case("shape-arithmetic", shaped, x=x, ZERO=0, ONE=1, FIRST=[0], FRONT=[1, 0], REST=-1)


def sequences() -> Iterator[Case]:
    body = """parts = SplitToSequence <axis = 1> (x, TWO)  y = SequenceLength (parts)
        none = SequenceEmpty ()  one = SequenceInsert (none, x)  y1 = SequenceAt (one, LAST)
        more = SequenceInsert (parts, x, LAST)  fewer = SequenceErase (more, ZERO)
        y2 = ConcatFromSequence <axis = 1> (fewer)
        pair = SequenceConstruct (x, y1)
        mapped = SequenceMap (pair, x)
            <body = f (float[?,?] a, float[?,?] b) => (float[?,?] c) { c = Mul (a, b) }>
        y3 = ConcatFromSequence <axis = -1, new_axis = 1> (mapped)
        some = Optional (x)  y4 = OptionalHasElement (some)  y5 = OptionalGetElement (some)"""
    yield case("sequences", body, x=real(2, 5), TWO=2, LAST=-1, ZERO=0)


def functions() -> Iterator[Case]:
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    inner = f"""{header} Leak <slope: float = 0.5> (a, high) => (b) {{
        t = LeakyRelu <alpha: float = @slope> (a)  b = Clip (t, "", high) }}"""
    outer = f"""{header} Twice <by> (a, high) => (b, t) {{
        t = local.Leak <slope: float = @by> (a, high)  b = local.Leak (t) }}"""
    body = "y, y1 = local.Twice <by = 0.1> (x, high)  y2 = local.Leak (x)"
    yield case("functions", body, x=real(3, 4), high=f32(1)).calling(inner, outer)


def norms() -> Iterator[Case]:
    x = real(2, 6, 6)
    numbers = {"TWO": f32(2), "ONE": f32(1), "EPS": f32(1e-3), "G": real(6), "B": real(6)}

    def layer_norm(settings: str) -> str:
        return f"""m = ReduceMean <{settings}> (x)  d = Sub (x, m)  q = Pow (d, TWO)
            v = ReduceMean <{settings}> (q)  e = Add (v, EPS)  s = Sqrt (e)  n = Div (d, s)
            g = Mul (G, n)  y = Add (g, B)"""

    yield case("fused-layer-norm", layer_norm("axes = [-1]"), x=x, **numbers).at(11)
    yield case("unfused-middle-axis", layer_norm("axes = [1]"), x=x, **numbers).at(11)
    dropped = layer_norm("axes = [-1], keepdims = 0")
    yield case("unfused-dropped-axis", dropped, x=x[0], **numbers).at(11)
    read = layer_norm("axes = [-1]") + " y1 = Neg (s)"
    yield case("unfused-read-within", read, x=x, **numbers).at(11)
    rms = """q = Mul (x, x)  v = ReduceMean (q, LAST)  e = Add (v, EPS)  s = Sqrt (e)
        r = Div (ONE, s)  n = Mul (x, r)  y = Mul (n, G)"""
    yield case("fused-rms-norm", rms, x=x, **numbers, LAST=[2])

    gelu = "a = Div (x, R)  e = Erf (a)  o = Add (e, ONE)  m = Mul (x, o)  y = Mul (m, HALF)"
    halves = {"ONE": f32(1), "HALF": f32(0.5)}
    yield case("fused-gelu", gelu, x=x, R=f32(2**0.5), **halves)
    yield case("unfused-other-number", gelu, x=x, R=f32(1.41), **halves)
    tanh = """c = Pow (x, THREE)  k = Mul (c, K)  s = Add (x, k)  a = Mul (s, R)  t = Tanh (a)
        o = Add (t, ONE)  h = Mul (x, HALF)  y = Mul (h, o)"""
    cubic = {"THREE": f32(3), "K": f32(0.044715), "R": f32((2 / np.pi) ** 0.5)}
    yield case("fused-gelu-tanh", tanh, x=x, **cubic, **halves)

    angle = """q = Div (a, b)  t = Atan (q)  up = Greater (a, ZERO)  more = Add (t, PI)
        less = Sub (t, PI)  left = Where (up, more, less)  is_left = Less (b, ZERO)
        y = Where (is_left, left, t)"""
    points = {"a": f32([1, -2, 0, 0, 3, -1, 2, 0]), "b": f32([2, -1, -1, 4, 0, 0, -5, np.nan])}
    yield case("fused-atan2", angle, **points, ZERO=f32(0), PI=f32(np.pi))


def attention() -> Iterator[Case]:
    heads = {"q": real(2, 3, 4, 8), "k": real(2, 3, 8, 4), "v": real(2, 3, 4, 5)}
    lowest = np.finfo(np.float32).min
    # The second sequence is all padding.
    padding = f32([[0, 0, 0, lowest], [lowest] * 4]).reshape(2, 1, 1, 4)
    bert = """s = MatMul (q, k)  d = Div (s, D)  m = Add (d, mask)
        p = Softmax <axis = {}> (m)  y = MatMul (p, v)"""
    yield case("fused-attention", bert.format(3), **heads, mask=padding, D=f32(2.8))
    yield case("unfused-over-queries", bert.format(2), **heads, mask=real(4), D=f32(2.8))
    yield case("unfused-scale-by-head", bert.format(3), **heads, mask=real(4), D=positive(3, 1, 1))
    yield case("unfused-larger-mask", bert.format(-1), **heads, mask=real(2, 1, 1, 1, 4), D=f32(2))

    sdpa = """a = Mul (q, R)  b = Mul (R, k)  s = MatMul (a, b)  m = Add (s, mask)  p = Softmax (m)
        nan = IsNaN (p)  w = Where (nan, ZERO, p)  y = MatMul (w, v)"""
    hidden = np.where(np.tri(4, k=-1), 0, -np.inf).astype(np.float32)
    yield case("fused-attention-sdpa", sdpa, **heads, mask=hidden, R=f32([0.6]), ZERO=f32(0))
    gpt = "s = MatMul (q, k)  m = Where (seen, s, FILL)  p = Softmax (m)  y = MatMul (p, v)"
    yield case("fused-attention-where", gpt, **heads, seen=np.tri(4) > 0, FILL=lowest)
    yield case("unfused-mild-fill", gpt, **heads, seen=np.tri(4) > 0, FILL=f32(-1))
    bart = """s = MatMul (q, k)  h = Reshape (s, SPLIT)  m = Add (h, mask)  j = Reshape (m, JOINED)
        p = Softmax (j)  y = MatMul (p, v)"""
    merged = {name: x.reshape(6, *x.shape[2:]) for name, x in heads.items()}
    shapes = {"SPLIT": [2, 3, 4, 4], "JOINED": [-1, 4, 4]}
    yield case("fused-attention-reshaped", bart, **merged, mask=real(2, 1, 4, 4), **shapes)
    doubled = "s = MatMul (q, k)  m = Add (s, s)  p = Softmax (m)  y = MatMul (p, v)"
    yield case("unfused-doubled", doubled, **heads)


def weights() -> Iterator[Case]:
    statistics = {"G": real(4), "S": real(4), "M": real(4), "V": positive(4)}
    block = "c = Conv (x, W, B)  n = BatchNormalization (c, G, S, M, V)  y = Relu (n)"
    image = {"x": real(1, 3, 5, 5), "W": real(4, 3, 3, 3), "B": real(4)}
    yield case("conv-norm", block, **image, **statistics)
    yield case("conv-norm-read-between", block + " y1 = Neg (c)", **image, **statistics)
    body = """q = MatMul (x, Q)  y = Add (A, q)  y1 = MatMul (x, K)
        t = Transpose (V)  v = MatMul (x, t)  y2 = Add (v, B)"""
    matrices = {"Q": real(6, 4), "K": real(6, 2), "V": real(3, 6), "A": real(4), "B": real(3)}
    yield case("projections", body, x=real(2, 5, 6), **matrices)
