"""Plain definitions of the layer ops that PyTorch has no single call for."""

import itertools
import math
from fractions import Fraction
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# [dtype, scale, zero point], or [dtype, scales, zero points, axis].
Quantization = list[Any]

QUANTIZED = {torch.uint8: torch.quint8, torch.int8: torch.qint8, torch.int32: torch.qint32}


def padded(input: Tensor, before: list[int], after: list[int]) -> Tensor:
    pairs = zip(reversed(before), reversed(after), strict=True)
    return F.pad(input, [width for pair in pairs for width in pair])


def lopsided_conv2d(input: Tensor, padding: list[list[int]], **settings: Any) -> Tensor:
    return F.conv2d(padded(input, *padding), **settings)


def integer_conv2d(input: Tensor, weight: Tensor, **settings: Any) -> Tensor:
    return F.conv2d(input.double(), weight.double(), **settings).int()


def batch_norm_training(
    input: Tensor, running_mean: Tensor, running_var: Tensor, **settings: Any
) -> list[Tensor]:
    mean, var = running_mean.clone(), running_var.clone()
    return [F.batch_norm(input, mean, var, training=True, **settings), mean, var]


def cached_attention(
    query: Tensor, key: Tensor, value: Tensor, is_causal: bool, bottom_right: bool
) -> Tensor:
    queries, keys = query.shape[-2], key.shape[-2]
    seen = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries if bottom_right else 0)
    mask = seen if is_causal else None
    return F.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True)


def rotary_embedding(
    input: Tensor, positions: Tensor, features: int, base: float, interleaved: bool
) -> Tensor:
    """Each pair is a complex number, multiplied by one of modulus 1."""
    first = slice(0, features, 2) if interleaved else slice(0, features // 2)
    second = slice(1, features, 2) if interleaved else slice(features // 2, features)
    angles = positions.numpy()[..., None] / base ** (np.arange(0, features, 2) / features)
    x = input.double().numpy().copy()
    turned = (x[..., first] + 1j * x[..., second]) * np.exp(1j * angles)
    x[..., first], x[..., second] = turned.real, turned.imag
    return torch.from_numpy(x).to(input.dtype)


def space_to_batch(input: Tensor, block: list[int], padding: list[list[int]]) -> Tensor:
    x = padded(input, *padding)
    offsets = itertools.product(*map(range, block))
    steps = [[slice(at, None, by) for at, by in zip(o, block, strict=True)] for o in offsets]
    return torch.cat([x[(..., *step)] for step in steps])


def crop_and_resize(
    input: Tensor,
    boxes: Tensor,
    images: Tensor,
    crop_size: list[int],
    mode: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    def weights(start: float, end: float, count: int, size: int) -> Any:
        shares = np.linspace(start, end, count) if count > 1 else np.array([(start + end) / 2])
        points = shares[:, None] * (size - 1)
        centres = np.floor(points + 0.5) if mode == "nearest" else points
        hat = np.maximum(0, 1 - abs(centres - np.arange(size)))
        return np.where((points >= 0) & (points <= size - 1), hat, math.nan)

    crops = []
    for (y1, x1, y2, x2), image in zip(boxes.tolist(), input[images].double().numpy(), strict=True):
        down = weights(y1, y2, crop_size[0], image.shape[1])
        across = weights(x1, x2, crop_size[1], image.shape[2])
        crops.append(np.nan_to_num(down @ image @ across.T, nan=extrapolation_value))
    dtype = input.dtype if input.is_floating_point() else torch.float32
    return torch.from_numpy(np.stack(crops)).to(dtype)


def quantize(input: Tensor, quantization: Quantization) -> Tensor:
    dtype, scale, zero_point, *axis = quantization
    x, kind = input.float(), QUANTIZED[dtype]
    if axis:
        scales, points = torch.tensor(scale), torch.tensor(zero_point)
        return torch.quantize_per_channel(x, scales, points, axis[0] % x.ndim, kind).int_repr()
    return torch.quantize_per_tensor(x, scale, zero_point, kind).int_repr()


def along(values: Any, quantization: Quantization, rank: int) -> Tensor:
    shape = [1] * rank
    for axis in quantization[3:]:
        shape[axis] = -1
    return torch.tensor(values).double().reshape(shape)


def centred(input: Tensor, quantization: Quantization) -> Tensor:
    return input.double() - along(quantization[2], quantization, input.ndim)


def dequantize(input: Tensor, quantization: Quantization) -> Tensor:
    scales = along(quantization[1], quantization, input.ndim)
    return (centred(input, quantization) * scales).float()


def quantized_product(
    input: Tensor,
    weight: Tensor,
    of_input: Quantization,
    of_weight: Quantization,
    of_output: Quantization | None = None,
    bias: Tensor | None = None,
    **settings: Any,
) -> Tensor:
    """A convolution if the weight has four axes, else a matmul, requantized in exact fractions."""
    x, w, is_conv = centred(input, of_input), centred(weight, of_weight), weight.ndim == 4
    sums = F.conv2d(x, w, **settings).movedim(-3, -1) if is_conv else x @ w
    result = (sums if bias is None else sums + bias).int()
    if of_output is not None:
        dtype, scale, zero_point = of_output
        exact = np.vectorize(lambda number: Fraction(float(np.float32(number))), otypes=[object])
        real = result.numpy().astype(object) * exact(of_weight[1]) * exact(of_input[1])
        steps = np.vectorize(round, otypes=[object])(real / exact(scale)) + zero_point
        bounds = torch.iinfo(dtype)
        result = torch.tensor(steps.clip(bounds.min, bounds.max).tolist(), dtype=dtype)
    return result.movedim(-1, -3) if is_conv else result
