"""Cases for the layers of networks."""

from collections.abc import Iterator

import numpy as np
from onnx_case import Case, case, f32, positive, real, whole
from onnx_tensors import each


def cases() -> Iterator[Case]:
    for family in (convolutions, pools, norms, attention, recurrent, resizing, boxes):
        yield from family()


def convolutions() -> Iterator[Case]:
    image = {"x": real(2, 4, 6, 7), "w": real(4, 2, 3, 2), "b": real(4)}
    for name, settings in [
        ("sides", "strides = [2, 3], pads = [0, 2, 1, 0], dilations = [1, 2]"),
        ("same", 'strides = [2, 2], auto_pad = "SAME_LOWER"'),
    ]:
        shared = f"<group = 2, {settings}> (x, w, b)"
        yield each(f"conv-{name}", "Conv, ConvTranspose", shared, **image)
    line = {"x": real(1, 2, 5), "w": real(2, 3, 4), "b": real(3)}
    for name, settings in [
        ("even", "pads = [2, 2], output_padding = [1]"),
        ("shaped", "output_shape = [13]"),
    ]:
        body = f"y = ConvTranspose <strides = [3], {settings}> (x, w, b)"
        yield case(f"conv-transpose-{name}", body, **line)
    moved = {"offset": real(2, 24, 4, 6), "mask": positive(2, 12, 4, 6)}
    deform = "y = DeformConv <group = 2, offset_group = 2> (x, w, offset, b, mask)"
    yield case("deform", deform, **image, **moved).at(22)
    causal = 'y, y1 = CausalConvWithState <activation = "silu"> (x, w, b, past)'
    yield case(
        "causal", causal, x=real(2, 3, 2), w=real(3, 1, 4), b=real(3), past=real(2, 3, 3)
    ).at(27)
    folded = "y = Col2Im <pads = [0, 1, 0, 1, 0, 0], strides = [1, 2, 1]> (x, IMAGE, BLOCK)"
    yield case("col2im", folded, x=real(1, 8, 18), IMAGE=[3, 4, 3], BLOCK=[2, 1, 2])


def pools() -> Iterator[Case]:
    x = real(2, 2, 7, 8)
    ops = "AveragePool, MaxPool, LpPool"
    windows = "kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 2, 1]"
    yield each("pools", ops, f"<{windows}, ceil_mode = 1, dilations = [1, 2]> (x)", x=x)
    yield case("average", f"y = AveragePool <{windows}, count_include_pad = 1> (x)", x=x)
    yield case("max-columns", f"y, y1 = MaxPool <{windows}, storage_order = 1> (x)", x=x)
    yield each("global", "GlobalAveragePool, GlobalMaxPool, GlobalLpPool", "(x)", x=x)
    halves = "<kernel_shape = [2, 2], strides = [2, 2]>"
    undone = f"p, i = MaxPool {halves} (x) s = Shape (x) y = MaxUnpool {halves} (p, i, s)"
    yield case("unpool", undone, x=real(2, 2, 5, 7))


def norms() -> Iterator[Case]:
    x, affine = real(2, 4, 3, 5), {"scale": real(4), "bias": real(4)}
    running = {"mean": real(4), "var": positive(4)}
    operands = "(x, scale, bias, mean, var)"
    yield case("batch-norm", f"y = BatchNormalization {operands}", x=x, **affine, **running)
    training = f"y, y1, y2 = BatchNormalization <training_mode = 1> {operands}"
    yield case("batch-norm-training", training, x=x, **affine, **running)
    groups = "InstanceNormalization, GroupNormalization <num_groups = 2>"
    yield each("group-norm", groups, "(x, scale, bias)", x=x, **affine)
    layer = "y, y1, y2 = LayerNormalization <axis = 2> (x, scale, bias)"
    yield case("layer-norm", layer, x=x, scale=real(5), bias=real(3, 5))
    rms = "RMSNormalization, SimplifiedLayerNormalization"
    yield each("rms-norm", rms, "<epsilon = 0.1> (x, scale)", x=x, scale=real(5)).at(23)
    skipped = {"x": x[0], "skip": x[1], "scale": real(5), "shift": real(5), "bias": real(5)}
    skip = """y, "", "", y1 = com.microsoft.SkipLayerNormalization (x, skip, scale, shift, bias)
        y2 = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 0.1>
            (x, skip, scale, bias)"""
    yield case("skip-norm", skip, **skipped)
    others = (
        "LpNormalization <p = 1,axis = 1>, LRN <size = 3,alpha = 0.5>, MeanVarianceNormalization"
    )
    yield each("other-norms", others, "(x)", x=x)
    losses = "NegativeLogLikelihoodLoss, SoftmaxCrossEntropyLoss"
    classes = {"x": x, "target": whole(0, 4, 2, 3, 5), "w": positive(4)}
    yield each("losses", losses, "<ignore_index = 2> (x, target, w)", **classes)


def attention() -> Iterator[Case]:
    heads = {"q": real(2, 4, 3, 8), "k": real(2, 2, 3, 8), "v": real(2, 2, 3, 8)}
    past = {"mask": real(3, 5), "pk": real(2, 2, 2, 8), "pv": real(2, 2, 2, 8)}
    cached = "y, y1, y2 = Attention <is_causal = 1> (q, k, v, mask, pk, pv)"
    yield case("attention-cached", cached, **heads, **past).at(23)
    yield case("attention-capped", "y = Attention <softcap = 2.0> (q, k, v)", **heads).at(23)
    packed = {"q": real(2, 1, 16), "k": real(2, 5, 8), "v": real(2, 5, 8)}
    padded = 'y = Attention <q_num_heads = 4, kv_num_heads = 2> (q, k, v, "", "", "", lengths)'
    yield case("attention-padded", padded, **packed, lengths=[5, 2]).at(24)
    turned = "y = RotaryEmbedding <rotary_embedding_dim = 4> (x, cos, sin, at)"
    tables = {"cos": real(9, 2), "sin": real(9, 2), "at": whole(0, 9, 2, 3)}
    yield case("rotary", turned, x=heads["q"], **tables).at(23)
    linear = 'y, y1 = LinearAttention <q_num_heads = 4, kv_num_heads = 2> (q, k, v, "", g, beta)'
    tokens = {"q": real(1, 3, 16), "k": real(1, 3, 8), "v": real(1, 3, 6)}
    yield case("linear", linear, **tokens, g=-positive(1, 3, 8), beta=positive(1, 3, 2)).at(27)


def recurrent() -> Iterator[Case]:
    def weights(gates: int) -> dict[str, object]:
        sized = {"w": real(2, 3 * gates, 2), "r": real(2, 3 * gates, 3), "b": real(2, 6 * gates)}
        return {"x": real(4, 2, 2), **sized, "n": np.int32([4, 2]), "h": real(2, 2, 3)}

    both, given = 'hidden_size = 3, direction = "bidirectional"', "x, w, r, b, n, h"
    functions = 'activations = ["LeakyRelu", "Affine"], activation_alpha = [0.1, 0.5]'
    functions += ", activation_beta = [0.2, 0.2]"
    yield case("rnn", f"y, y1 = RNN <{both}, {functions}> ({given})", **weights(1))
    for flag in (0, 1):
        gru = f"y, y1 = GRU <{both}, linear_before_reset = {flag}> ({given})"
        yield case(f"gru-{flag}", gru, **weights(3))
        lstm = f"y, y1, y2 = LSTM <{both}, input_forget = {flag}, clip = 1.5> ({given}, c, p)"
        yield case(f"lstm-{flag}", lstm, **weights(4), c=real(2, 2, 3), p=real(2, 9))


def resizing() -> Iterator[Case]:
    x, scales = real(1, 2, 5, 6), f32([1, 1, 1.5, 0.6])
    for mapping in ("half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"):
        ops = ", ".join(
            f'Resize <mode = "{mode}",coordinate_transformation_mode = "{mapping}">'
            for mode in ("nearest", "linear", "cubic")
        )
        yield each(f"resize-{mapping}", ops, '(x, "", S)', x=x, S=scales)
    smooth = 'y = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (x, "", "", S)'
    yield case("resize-antialias", smooth, x=x, S=[1, 2, 2, 4])
    floored = 'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"'
    thirds = f'y = Resize <{floored}> (x, "", S)'
    yield case("resize-thirds", thirds, x=real(1, 1, 9, 3), S=f32([1, 1, 1 / 3, 3]))
    crop = 'mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"'
    roi = f32([0, 0, 0.2, 0.5, 1, 1, 0.9, 1.3])
    yield case("resize-crop", f'y = Resize <{crop}> (x, R, "", S)', x=x, R=roi, S=[1, 2, 3, 4])
    yield case("resize-10", "y = Resize (x, S)", x=x, S=scales).at(10)
    yield case("upsample", 'y = Upsample <mode = "linear"> (x, S)', x=x, S=f32([1, 1, 2, 2])).at(9)
    sampled = 'g = AffineGrid (theta, S) y = GridSample <padding_mode = "reflection"> (x, g)'
    yield case("grid", sampled, x=x, theta=real(1, 2, 3), S=[1, 2, 3, 4])


def boxes() -> Iterator[Case]:
    x, rois = real(2, 2, 8, 9), f32([[0.5, 1, 7, 6.5], [-1, 2, 12, 4], [3, 3, 3.2, 3.4]])
    regions = (
        'RoiAlign <output_height = 2,output_width = 3>, RoiAlign <mode = "max",output_height = 2>'
    )
    yield each("roi-align", regions, "(x, rois, at)", x=x, rois=rois, at=[1, 0, 1]).at(16)
    pooled = "y = MaxRoiPool <pooled_shape = [2, 3]> (x, rois)"
    yield case("roi-pool", pooled, x=x, rois=np.c_[f32([1, 0, 1]), rois])
    for name, count, limit in [("few", 30, 50), ("many", 700, 9)]:
        centred = np.concatenate([real(2, count, 2), positive(2, count, 2)], -1)
        scores = np.linspace(0, 1, 4 * count, dtype=np.float32)[np.argsort(real(4 * count))]
        nms = "y = NonMaxSuppression <center_point_box = 1> (boxes, scores, N, IOU, LEAST)"
        given = {"boxes": centred, "scores": scores.reshape(2, 2, count)}
        yield case(f"nms-{name}", nms, **given, N=[limit], IOU=f32([0.2]), LEAST=f32([0.1]))
