"""Cases for the ops on elements, shapes and indices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx_case import Case, case, f32, positive, real, whole


def cases() -> Iterator[Case]:
    for family in (elements, shapes, indices, reductions, signals):
        yield from family()


def each(name: str, ops: str, call: str, /, **arrays: Any) -> Case:
    """One output for each of the ops, which all take the same inputs."""
    lines = [f"y{number} = {op} {call}" for number, op in enumerate(ops.split(", "))]
    return case(name, "\n".join(lines), **arrays)


def elements() -> Iterator[Case]:
    x, small = real(2, 7), real(2, 7, low=-0.9, high=0.9)
    yield each("rounding", "Abs, Neg, Sign, Floor, Ceil, Round, Reciprocal", "(x)", x=x)
    yield each(
        "angles", "Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Atanh", "(x)", x=small
    )
    yield each("powers", "Exp, Log, Sqrt, Acosh, Erf, Tanh", "(x)", x=positive(9) + 1)
    gates = "Relu, Sigmoid, Softplus, Softsign, Mish, HardSwish, HardSigmoid, Selu, Gelu, Shrink"
    yield each("gates", gates, "(x)", x=x)
    slopes = "Elu, Celu, LeakyRelu, ThresholdedRelu, Swish, com.microsoft.QuickGelu"
    yield each("slopes", slopes, "<alpha = 0.7> (x)", x=x).at(24)
    yield each("gelus", "com.microsoft.BiasGelu, com.microsoft.FastGelu", "(x, b)", x=x, b=real(7))
    yield each("gelu", 'com.microsoft.Gelu, Gelu <approximate = "tanh">', "(x)", x=x)
    tests = "IsNaN, IsInf, IsInf <detect_negative = 0>"
    yield each("special", tests, "(x)", x=f32([np.nan, np.inf, -np.inf, 1]))

    yield each("arithmetic", "Add, Sub, Mul, Div, PRelu, Mod <fmod = 1>", "(x, b)", x=x, b=real(7))
    yield each("variadic", "Max, Min, Sum, Mean", "(x, b, c)", x=x, b=real(7), c=real(2, 1))
    a, b = whole(-9, 9, 12), whole(1, 5, 12) * np.tile([1, -1], 6)
    yield each("integers", "Div, Mod, BitwiseAnd, BitwiseOr, BitwiseXor", "(a, b)", a=a, b=b)
    comparisons = "Equal, Less, Greater, LessOrEqual, GreaterOrEqual"
    yield each("comparisons", comparisons, "(a, b)", a=a, b=b)
    yield each("logic", "And, Or, Xor", "(a, b)", a=a > 0, b=b > 0)
    yield case("choice", "n = Not (c) y = Where (n, x, b)", c=x > 0, x=x, b=real(7))
    shifts = 'y = BitShift <direction = "LEFT"> (a, b) y1 = BitwiseNot (a)'
    yield case("bits", shifts, a=np.uint8([1, 130]), b=np.uint8([3, 1]))
    powers = "y = Pow (x, TWO) y1 = Pow (x, THREE) y2 = Pow (a, e)"
    yield case("pow", powers, x=x, a=a, e=f32(5), TWO=f32(2), THREE=f32(3))
    yield case("clip", 'y = Clip (x, "", high) y1 = Clip (x, high)', x=x, high=f32(0.5))
    yield case("clip-7", "y = Clip <min = -1.0> (x)", x=x).at(7)
    casts = "y = Cast <to = 7> (x) y1 = Cast <to = 9> (y) y2 = CastLike (x, short)"
    yield case("casts", casts, x=x, short=np.int16([0]))
    yield case("bit-cast", "y = BitCast <to = 6> (x)", x=x).at(26)
    yield case("dropout", "y, y1 = Dropout (x, ratio, off)", x=x, ratio=f32(0.5), off=False)


def shapes() -> Iterator[Case]:
    x = real(2, 8, 3, 4)
    views = "Shape <start = -3>, Size, Identity, Flatten <axis = 4>, Transpose, Trilu"
    yield each("views", views, "(x)", x=x)
    yield case("reshape", "y = Reshape (x, to)", x=x, to=[0, -1, 2])
    yield case("squeeze", "u = Unsqueeze (x, A) y = Squeeze (u, B)", x=x, A=[-1, 1], B=[1])
    yield case("squeeze-11", "u = Unsqueeze <axes = [0]> (x) y = Squeeze (u)", x=x).at(11)
    yield case("expand", "y = Expand (x, to)", x=real(3, 1, 2), to=[2, 1, 4, 1])
    bounds = {"S": [-99, 2**63 - 1, 1], "E": [-(2**63), 0, -1], "A": [0, 1, -1], "T": [-1, -3, 2]}
    yield case("slice", "y = Slice (x, S, E, A, T)", x=x, **bounds)
    yield case("slice-9", "y = Slice <starts = [1, 2], ends = [9, -1]> (x)", x=x).at(9)
    parts = "y, y1, y2 = Split <axis = 1, num_outputs = 3> (x) y3 = Concat <axis = -3> (y2, y)"
    yield case("split", parts, x=x)
    yield case("tile", "y = Tile (x, R)", x=real(2, 3), R=[2, 3])
    pads = ", ".join(f'Pad <mode = "{mode}">' for mode in ("constant", "reflect", "edge", "wrap"))
    yield each("pad", pads, "(x, P, fill, A)", x=x[0, 0], P=[2, 1, 0, 3], fill=f32(7), A=[0, -1])
    yield case("pad-7", "y = Pad <pads = [1, -1, 0, 2], value = 3.0> (x)", x=x[0, 0]).at(7)
    yield case("crop", "y = CenterCropPad <axes = [1, 2]> (x, to)", x=x, to=[5, 6])
    depths = 'DepthToSpace <blocksize = 2>, DepthToSpace <mode = "CRD",blocksize = 2>'
    yield each("depth", depths, "(x)", x=x)
    yield case("space", "y = SpaceToDepth <blocksize = 2> (x)", x=real(1, 3, 4, 6))
    yield case("eye", "y = EyeLike <k = -1, dtype = 7> (x)", x=x[0, 0])
    made = (
        "y = Range (a, b, c) y1 = Range (b, a, c) y2 = ConstantOfShape <value = int32[1] {7}> (s)"
    )
    yield case("ranges", made, a=9, b=-2, c=-3, s=[2, 0, 3])
    yield case("range", "y = Range (a, b, c)", a=f32(0), b=f32(1.3), c=f32(0.25))


def indices() -> Iterator[Case]:
    x = real(3, 4, 5)
    picks = "y = Gather <axis = 1> (x, i) y1 = Gather <axis = -1> (x, LAST)"
    yield case("gather", picks, x=x, i=whole(-4, 4, 2, 3), LAST=-1)
    yield case("gather-elements", "y = GatherElements (x, i)", x=x, i=whole(-3, 3, 2, 4, 3))
    tuples = "y = GatherND (x, i) y1 = GatherND <batch_dims = 1> (x, i)"
    yield case("gather-nd", tuples, x=x, i=whole(-3, 3, 3, 6, 2))
    sums = 'y = ScatterElements <reduction = "add", axis = 2> (x, i, u)'
    yield case("scatter-elements", sums, x=x, i=whole(-5, 5, 2, 4, 7), u=real(2, 4, 7))
    yield case("scatter", "y = Scatter (x, i, u)", x=real(5), i=[3, 0], u=real(2)).at(9)
    rows = 'ScatterND, ScatterND <reduction = "max">'
    yield each("scatter-nd", rows, "(x, i, u)", x=x, i=[[0, -1], [2, 1]], u=real(2, 5))
    ring = 'y = TensorScatter <mode = "circular"> (x, u, at)'
    yield case("tensor-scatter", ring, x=x, u=real(3, 2, 5), at=[0, 3, 1]).at(24)
    yield case("reverse", "y = ReverseSequence (x, n)", x=x, n=[3, 1, 2, 3])
    kept = "y = Compress <axis = 1> (x, c) y1 = NonZero (c)"
    yield case("compress", kept, x=x, c=[True, False, True])
    yield case(
        "one-hot", "y = OneHot <axis = 1> (i, D, v)", i=[[0, -1], [7, 2]], D=4, v=f32([2, 5])
    )
    yield case("top-k", "y, y1 = TopK <axis = 1, largest = 0> (x, k)", x=x, k=[2])
    distinct = "y, y1, y2, y3 = Unique <axis = 0, sorted = 0> (x)"
    yield case("unique", distinct, x=whole(0, 2, 9, 2))


def reductions() -> Iterator[Case]:
    x = positive(3, 4, 5)
    names = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Min", "Mean", "Prod", "Sum", "SumSquare")
    yield each("reduce", ", ".join(f"Reduce{name}" for name in names), "(x, A)", x=x, A=[-1, 0])
    few = "ReduceMean, ReduceSum, ReduceMax"
    yield each("reduce-11", few, "<axes = [1], keepdims = 0> (x)", x=whole(-9, 9, 3, 4)).at(11)
    yield each("arg", "ArgMax, ArgMin", "<axis = 1, select_last_index = 1> (x)", x=x.round())
    scans = "CumSum <exclusive = 1,reverse = 1>, CumProd"
    yield each("scans", scans, "(x, A)", x=x, A=1).at(26)
    for opset in (11, 13):
        yield each(f"softmax-{opset}", "Softmax, LogSoftmax, Hardmax", "<axis = 1> (x)", x=x).at(
            opset
        )

    yield case("matmul", "y = MatMul (x, b) y1 = MatMul (v, b)", x=x, b=real(5, 2), v=real(5))
    gemm = "y = Gemm <transA = 1, transB = 1, alpha = 0.5, beta = 2.0> (a, b, c)"
    yield case("gemm", gemm, a=real(4, 3), b=real(5, 4), c=real(3, 1))
    fused = "y = com.microsoft.FusedMatMul <transBatchA = 1, transB = 1, alpha = 0.5> (x, b)"
    yield case("fused-matmul", fused, x=x, b=real(4, 2, 5))
    yield case("einsum", 'y = Einsum <equation = "...ij, kj -> ...ki"> (x, b)', x=x, b=real(2, 5))
    yield case("det", "y = Det (x)", x=real(2, 3, 3))


def signals() -> Iterator[Case]:
    yield each("dft", "DFT, DFT <inverse = 1>", "(x, N, A)", x=real(2, 5, 3, 2), N=8, A=1)
    yield case("dft-17", "y = DFT <onesided = 1> (x)", x=real(2, 8, 1)).at(17)
    yield case("stft", "y = STFT (x, S, w)", x=real(2, 30, 1), S=3, w=positive(8))
    windows = "HannWindow, HammingWindow, BlackmanWindow <periodic = 0>"
    yield each("windows", windows, "(n)", n=10)
    mels = {"n": 6, "size": 64, "rate": 8000, "low": f32(20), "high": f32(3900)}
    yield case("mel", "y = MelWeightMatrix (n, size, rate, low, high)", **mels)
