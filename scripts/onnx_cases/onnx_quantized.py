"""Cases for quantized ops."""

from collections.abc import Iterator

import numpy as np
from onnx import TensorProto, helper
from onnx_case import Case, case, f32, i8, positive, real, u8, whole


def cases() -> Iterator[Case]:
    for family in (linear, products, blocks):
        yield from family()


def linear() -> Iterator[Case]:
    x = real(3, 5)
    for name, domain, settings, shape in [
        ("tensor", "com.microsoft.", "", ()),
        ("axis", "", "<axis = 0>", (3,)),
        ("blocks", "", "<block_size = 2>", (3, 3)),
    ]:
        body = f"""y = {domain}QuantizeLinear {settings} (x, scale, zero)
            y1 = {domain}DequantizeLinear {settings} (y, scale, zero)"""
        yield case(f"quantize-{name}", body, x=x, scale=positive(*shape) / 90, zero=i8(*shape))
    nibbles = helper.make_tensor("W", TensorProto.INT4, [5, 3], whole(-8, 8, 15).tolist())
    packed = "w = DequantizeLinear (W, S) y = MatMul (x, w)"
    yield case("dequantize-int4", packed, x=x, W=nibbles, S=positive(3))
    dynamic = "y, y1, y2 = DynamicQuantizeLinear (x) y3, y4, y5 = DynamicQuantizeLinear (zeros)"
    yield case("quantize-dynamic", dynamic, x=x, zeros=0 * x)

    a = {"a": u8(1, 3, 4, 4), "sa": f32(0.02), "za": u8()}
    b = {"b": u8(4), "sb": f32(0.013), "zb": u8()}
    body = """y = com.microsoft.QLinearAdd (a, sa, za, b, sb, zb, sy, zy)
        y1 = com.microsoft.QLinearMul (a, sa, za, b, sb, zb, sy, zy)
        y2 = com.microsoft.QLinearSigmoid (a, sa, za, sy, zy)
        y3 = com.microsoft.QLinearGlobalAveragePool (a, sa, za, sy, zy)"""
    yield case("qlinear", body, **a, **b, sy=f32(0.037), zy=np.uint8(120))


def products() -> Iterator[Case]:
    a = {"a": u8(3, 8), "sa": f32(0.02), "za": u8()}
    b = {"b": i8(8, 5), "sb": positive(5) / 50, "zb": i8(5)}
    out = {"sy": f32(0.09), "zy": np.uint8(128)}
    body = """y = MatMulInteger (a, b, za, zb)
        y1 = QLinearMatMul (a, sa, za, b, sb, zb, sy, zy)
        y2 = com.microsoft.MatMulIntegerToFloat (a, b, sa, sb, za, zb, bias)
        y3 = com.microsoft.DynamicQuantizeMatMul (x, b, sb, zb, bias)
        y4 = com.microsoft.QGemm (a, sa, za, b, sb, zb, c, sy, zy)"""
    more = {"bias": real(5), "x": real(3, 8), "c": whole(-900, 900, 5, dtype=np.int32)}
    yield case("quantized-matmul", body, **a, **b, **out, **more)

    image = {"a": u8(1, 2, 5, 5), "sa": f32(0.02), "za": u8()}
    filters = {"w": u8(5, 2, 3, 3), "sw": positive(5) / 200, "zw": u8()}
    body = """y = ConvInteger <pads = [1, 1, 1, 1]> (a, w, za, zw)
        y1 = QLinearConv <strides = [2, 1]> (a, sa, za, w, sw, zw, sy, zy, c)"""
    yield case("quantized-conv", body, **image, **filters, **out, c=more["c"])

    lstm = """y, y1, y2 = com.microsoft.DynamicQuantizeLSTM <hidden_size = 3>
        (x, W, R, B, "", "", "", "", SW, ZW, SR, ZR)"""
    scales = {
        "SW": positive(1, 12) / 90,
        "ZW": 0 * i8(1, 12),
        "SR": f32([0.01]),
        "ZR": np.int8([3]),
    }
    levels = {"W": i8(1, 2, 12), "R": i8(1, 3, 12), "B": real(1, 24)}
    # In a batch, the rows that ONNX Runtime quantizes together depend on its threads.
    yield case("quantized-lstm", lstm, x=real(4, 1, 2), **levels, **scales)


def blocks() -> Iterator[Case]:
    for name, bits, block, columns, zero_points in [
        ("q4_0", 4, 32, 64, None),
        ("q4_1", 4, 64, 150, u8(5, 2)),
        ("q4_1-floats", 4, 32, 32, whole(0, 16, 5, 1, dtype=np.float32)),
        ("q8_0", 8, 32, 64, None),
        ("short-blocks", 4, 16, 40, u8(5, 2)),
        ("2-bits", 2, 32, 64, None),
    ]:
        count = -(-columns // block)
        # Scales of few digits, which an f16 holds with their multiples.
        scales = whole(-32, 32, 5, count, dtype=np.float32) / 1024
        weights = {"W": u8(5, count, block * bits // 8), "S": scales, "B": real(5)}
        points = {} if zero_points is None else {"Z": zero_points}
        sizes = f"K = {columns}, N = 5, bits = {bits}, block_size = {block}"
        body = f'y = com.microsoft.MatMulNBits <{sizes}> (x, W, S, "{"".join(points)}", "", B)'
        yield case(f"nbits-{name}", body, x=real(2, 3, columns), **weights, **points)
