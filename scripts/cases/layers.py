"""Cases for the layer ops: the ops, arguments and dtypes that PyTorch's own samples leave out."""

import math
from collections.abc import Iterator
from typing import Any

import layers_definitions as defined
import torch
import torch.nn.functional as F
from case import Case, case, refused, sample, tensor
from torchvision.ops import roi_align

HUGE = 2**62


def convolutions() -> Iterator[Case]:
    for dtype in ("f16", "bf16", "f64"):
        x, w, b = (sample(*shape, dtype=dtype) for shape in ([2, 3, 5, 4], [4, 3, 3, 3], [4]))
        yield case("F.conv2d", input=x, weight=w, bias=b, padding=1)
    x, w = sample(2, 3, 5, 4), sample(4, 3, 3, 3)
    yield case("F.conv2d", defined.lopsided_conv2d, input=x, weight=w, padding=[[0, 2], [3, 1]])
    yield case("F.conv2d", input=x, weight=sample(6, 1, 2, 3), groups=3, stride=2, padding=2)
    yield case("F.conv2d", input=sample(0, 3, 5, 4), weight=w)
    small = sample(2, 3, 5, 4, dtype="i8", low=-128, high=128)
    yield case("F.conv2d", defined.integer_conv2d, input=small, weight=small, padding=1)
    spread: dict[str, Any] = {"stride": [2, 1, 3], "padding": [1, 0, 3], "dilation": [1, 2, 2]}
    volume, kernels = sample(1, 4, 2, 3, 2), sample(4, 3, 2, 2, 3)
    yield case(
        "F.conv_transpose3d",
        input=volume,
        weight=kernels,
        groups=2,
        output_padding=[1, 1, 2],
        **spread,
    )

    bad: list[dict[str, Any]] = [
        *({name: value} for name in ("stride", "dilation", "groups") for value in (0, HUGE)),
        {"padding": HUGE},
        {"padding": 2**30},
        {"stride": [1, 1, 1]},
        {"bias": sample(5)},
    ]
    for settings in bad:
        yield refused("F.conv2d", input=x, weight=w, **settings)
        yield refused("F.conv_transpose2d", input=x, weight=w[:3], **settings)
    yield refused("F.conv2d", input=x, weight=w, dilation=2)
    yield refused("F.conv2d", input=x, weight=w, padding="same", stride=2)
    for shape in ([4, 2, 3, 3], [4, 3, 3], [4, 3, 0, 3], [0, 3, 3, 3]):
        yield refused("F.conv2d", input=x, weight=sample(*shape))
    yield refused("F.conv_transpose2d", input=x, weight=w[:3], output_padding=1)
    yield refused("F.conv_transpose2d", input=x, weight=w[:3], stride=2**31 - 1)


def pools() -> Iterator[Case]:
    x = sample(2, 2, 5, 7)
    overhanging: dict[str, Any] = {
        "kernel_size": 3,
        "stride": [3, 2],
        "padding": 1,
        "ceil_mode": True,
    }
    yield case("F.avg_pool2d", input=x, count_include_pad=False, **overhanging)
    yield case("F.avg_pool2d", input=x, divisor_override=5, **overhanging)
    yield case("F.avg_pool2d", input=(x + 8).half() * 4096, kernel_size=2)
    yield case("F.max_pool2d", input=sample(2, 2, 5, 7, dtype="i8", high=0), **overhanging)
    # The padding must not win a tie with -inf, and NaN beats everything.
    edges = tensor([[[-math.inf] * 3 + [1, math.nan, 2, 2]]])
    for dilation in (1, 2):
        yield case(
            "F.max_pool1d",
            input=edges,
            kernel_size=2,
            stride=1,
            padding=1,
            dilation=dilation,
            return_indices=True,
        )
    for size in ([3, 4], [8, 7], [0, 1]):
        yield case("F.adaptive_avg_pool2d", input=x, output_size=size)
    yield case("F.adaptive_max_pool2d", input=x.round(), output_size=[3, 4], return_indices=True)
    yield case("F.adaptive_max_pool3d", input=x, output_size=1)

    maxima, indices = F.max_pool2d_with_indices(x, 2)
    pooled: dict[str, Any] = {"input": maxima, "kernel_size": 2}
    yield case("F.max_unpool2d", unpool, indices=indices.int(), output_size=[5, 7], **pooled)
    yield refused("F.max_unpool2d", indices=indices.int() + 24, **pooled)
    yield refused("F.max_unpool2d", indices=indices.int()[:1], **pooled)

    patches: dict[str, Any] = {
        "kernel_size": [2, 3],
        "stride": [1, 2],
        "padding": 1,
        "dilation": [2, 1],
    }
    yield case("F.unfold", input=x, **patches)
    yield case("F.fold", input=F.unfold(x, **patches), output_size=[5, 7], **patches)
    yield refused("F.fold", input=F.unfold(x, **patches), output_size=[6, 7], **patches)
    for op in ("F.avg_pool2d", "F.max_pool2d", "F.unfold"):
        for kernel in (0, 6, HUGE):
            yield refused(op, input=x, kernel_size=kernel)
        yield refused(op, input=x, kernel_size=2, stride=0)
        yield refused(op, input=x[0, 0], kernel_size=2)
    yield refused("F.max_pool2d", input=x, kernel_size=3, padding=2)
    yield refused("F.avg_pool2d", input=x, kernel_size=3, divisor_override=0)
    yield refused("F.adaptive_avg_pool2d", input=sample(1, 0, 2), output_size=1)


def unpool(indices: torch.Tensor, **args: Any) -> torch.Tensor:
    return F.max_unpool2d(indices=indices.long(), **args)


def resampling() -> Iterator[Case]:
    x = sample(2, 2, 5, 7)
    for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area"):
        yield case("F.interpolate", input=x, scale_factor=[1.7, 0.6], mode=mode)
    for mode in ("nearest-exact", "bilinear", "bicubic"):
        yield case("F.interpolate", input=x, scale_factor=1.125, mode=mode)
    yield case("F.interpolate", input=x, size=[2, 3], mode="bicubic", antialias=True)
    yield case("F.interpolate", input=x[None], size=[1, 4, 9], mode="trilinear", align_corners=True)
    yield case("F.interpolate", input=sample(2, 2, 5, 7, dtype="u8", high=256), size=[7, 5])
    for factor in (0.1, -1.0, math.nan, math.inf):
        yield refused("F.interpolate", input=x, scale_factor=factor)
    yield refused("F.interpolate", input=x, size=3, mode="linear")
    yield refused("F.interpolate", input=x, size=3, align_corners=True)

    grid = sample(2, 3, 4, 2, low=-2, high=2) + 1 / 128
    for mode, padding in (("bilinear", "zeros"), ("nearest", "border"), ("bicubic", "reflection")):
        for align in (False, True):
            yield case(
                "F.grid_sample",
                input=x,
                grid=grid,
                mode=mode,
                padding_mode=padding,
                align_corners=align,
            )
    yield refused("F.grid_sample", input=x, grid=grid[:1])
    for align in (False, True):
        yield case("F.affine_grid", theta=sample(2, 2, 3), size=[2, 1, 3, 4], align_corners=align)
    yield refused("F.affine_grid", theta=sample(2, 2, 3), size=[2, 1, 3, 4, 5])

    boxes = tensor([[1, 0, 0, 12, 8], [0, -5, 1.5, 9.25, 30], [1, 3, 3, 3.5, 3.25]])
    regions: dict[str, Any] = {"input": x, "output_size": [2, 3], "spatial_scale": 0.5}
    for settings in ({}, {"aligned": True}, {"sampling_ratio": 2}):
        yield case("roi_align", roi_align, boxes=boxes, **regions, **settings)
    yield case("roi_align", roi_align, boxes=boxes[:0], **regions)
    yield refused("roi_align", boxes=boxes + 1, **regions)
    corners = tensor([[0, 0, 1, 1], [0.875, 0.25, -0.25, 1.125]])
    crops: dict[str, Any] = {"input": x, "boxes": corners, "extrapolation_value": 9.0}
    for mode, size in (("bilinear", [4, 3]), ("nearest", [1, 4])):
        images = tensor([1, 0], "i32")
        yield case(
            "crop_and_resize",
            defined.crop_and_resize,
            images=images,
            crop_size=size,
            mode=mode,
            **crops,
        )
    yield refused("crop_and_resize", images=tensor([-1, 0], "i32"), crop_size=2, **crops)


def shuffles() -> Iterator[Case]:
    x, block, padding = sample(2, 2, 3, 4), [2, 3], [[1, 0], [0, 2]]
    yield case("space_to_batch", defined.space_to_batch, input=x, block=block, padding=padding)
    batched = defined.space_to_batch(x, block, padding)
    yield case("batch_to_space", lambda **_: x, input=batched, block=block, crop=padding)
    for size in (0, 5, HUGE):
        yield refused("space_to_batch", input=x, block=size, padding=0)
        yield refused("batch_to_space", input=x, block=size, crop=0)
        yield refused("F.pixel_shuffle", input=x, upscale_factor=size)
        yield refused("F.pixel_unshuffle", input=x, downscale_factor=size)
        yield refused("F.channel_shuffle", input=x, groups=size)


def norms() -> Iterator[Case]:
    x = sample(3, 4, 5)
    affine: dict[str, Any] = {"weight": sample(4), "bias": sample(4)}
    running: dict[str, Any] = {"running_mean": sample(4), "running_var": sample(4, low=1)}
    yield case("batch_norm_training", defined.batch_norm_training, input=x, **running, **affine)
    yield case("F.batch_norm", input=x.half(), **running, **affine)
    yield case("F.instance_norm", input=x, **affine)
    yield case("F.local_response_norm", input=x, size=7, alpha=0.5)
    yield refused("batch_norm_training", input=x[:1, :, :1], **running)
    yield refused("F.batch_norm", input=x[:, :3], **running)
    yield refused("F.instance_norm", input=x.int())
    for count in (0, 3):
        yield refused("F.group_norm", input=x, num_groups=count)
    yield refused("F.local_response_norm", input=x, size=0)


def sequences() -> Iterator[Case]:
    op = "F.scaled_dot_product_attention"
    for dtype, queries in (("f32", 3), ("f32", 7), ("f16", 3)):
        q, k, v = (
            sample(2, *shape, dtype=dtype) / 4 for shape in ([4, queries, 8], [2, 5, 8], [2, 5, 6])
        )
        cached = case(
            op, defined.cached_attention, query=q, key=k, value=v, is_causal=True, bottom_right=True
        )
        # The weights may be rounded to f16 before they meet values of about 1.
        yield cached.within(atol=2**-11) if dtype == "f16" else cached
    q, k, v = sample(2, 4, 3, 8), sample(2, 1, 5, 8), sample(2, 1, 5, 6)
    mask = sample(3, 5).index_fill(0, torch.tensor(1), -math.inf)
    yield case(op, query=q, key=k, value=v, attn_mask=mask, scale=0.1)
    yield case(op, query=q, key=k[:, :, :0], value=v[:, :, :0])
    yield refused(op, query=q, key=k, value=v, attn_mask=mask.T)
    yield refused(op, query=q, key=k, value=v, attn_mask=mask.int())
    yield refused(op, query=q, key=v, value=k)
    yield refused(op, query=q, key=sample(2, 3, 5, 8), value=v)

    turns: dict[str, Any] = {"input": q, "positions": tensor([0, 1, 7], "i32"), "base": 100.0}
    for features, interleaved in ((8, True), (8, False), (4, False)):
        yield case(
            "rotary_embedding",
            defined.rotary_embedding,
            features=features,
            interleaved=interleaved,
            **turns,
        )
    yield refused("rotary_embedding", features=10, interleaved=True, **turns)
    for index in (-1, 3):
        yield refused("F.embedding", input=tensor([0, index], "i32"), weight=sample(3, 2))


def with_classes(op: str, **args: Any) -> Case:
    """PyTorch takes class indices only as i64."""
    loss = getattr(F, op.removeprefix("F."))
    return case(op, lambda target, **rest: loss(target=target.long(), **rest), **args)


def losses() -> Iterator[Case]:
    x, y, weight = sample(4, 3), sample(4, 3), sample(3, low=1)
    classes, chances = tensor([2, 0, 1, 0], "i32"), sample(4, 3, low=0, high=1)
    smoothed: dict[str, Any] = {"input": x, "weight": weight, "label_smoothing": 0.2}
    yield with_classes("F.cross_entropy", target=classes, ignore_index=1, **smoothed)
    yield case("F.cross_entropy", target=chances, **smoothed)
    yield with_classes("F.nll_loss", input=x, target=classes.byte(), reduction="none")
    yield with_classes("F.nll_loss", input=x, target=classes * 0, ignore_index=0)
    for shift in (-1, 1):
        yield refused("F.cross_entropy", input=x, target=classes + shift)
    yield refused("F.cross_entropy", input=x, target=classes[:3])
    yield refused("F.cross_entropy", input=x, target=classes, label_smoothing=1.5)

    # A square passes f16's range, but the mean does not.
    yield case(
        "F.mse_loss", mse, input=tensor([300, 0, 0, 0], "f16"), target=tensor([0] * 4, "f16")
    )
    yield case("F.smooth_l1_loss", input=x, target=y, beta=2.5, reduction="none")
    yield case("F.huber_loss", input=x, target=y, delta=2.5, reduction="sum")
    yield refused("F.huber_loss", input=x, target=y, delta=0.0)
    yield refused("F.l1_loss", input=x, target=y.T)
    certain, hits = tensor([0, 1, 0, 1, 0.25]), tensor([0, 0, 1, 1, 0.5])
    yield case(
        "F.binary_cross_entropy", input=certain, target=hits, weight=sample(5), reduction="none"
    )
    yield case(
        "F.binary_cross_entropy_with_logits",
        input=x * 50,
        target=chances,
        weight=y,
        pos_weight=weight,
    )
    yield refused("F.binary_cross_entropy_with_logits", input=x, target=chances[:, :1])
    yield case("F.kl_div", input=x, target=chances.round(), reduction="batchmean")
    yield case("F.kl_div", input=x, target=y, log_target=True, reduction="none")


def mse(input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return F.mse_loss(input.double(), target.double()).to(input.dtype)


def quantized() -> Iterator[Case]:
    unsigned = [torch.uint8, 1 / 16, 100]
    by_channel = [torch.int8, [0.02, 0.25, 0.003], [0, -7, 20], 0]
    x = sample(3, 8, low=-8, high=12)
    for quantization in (unsigned, by_channel):
        yield case("quantize", defined.quantize, input=x, quantization=quantization)
        integers = defined.quantize(x, quantization)
        yield case("dequantize", defined.dequantize, input=integers, quantization=quantization)
    for bad in (
        [torch.uint8, 0.0, 0],
        [torch.uint8, 1.0, -1],
        [torch.float32, 1.0, 0],
        [*by_channel[:3], 1],
    ):
        yield refused("quantize", input=x, quantization=bad)
    yield refused("dequantize", input=x, quantization=unsigned)

    image = sample(2, 2, 4, 5, dtype="u8", high=256)
    filters = sample(3, 2, 3, 3, dtype="i8", low=-128, high=128)
    bias = sample(3, dtype="i32", low=-9999, high=9999)
    operands: dict[str, Any] = {
        "input": image,
        "weight": filters,
        "bias": bias,
        "of_input": unsigned,
    }
    for output in (None, [torch.int8, 0.9, -3]):
        yield case(
            "quantized_conv2d",
            defined.quantized_product,
            of_weight=by_channel,
            of_output=output,
            padding=1,
            **operands,
        )
    yield refused("quantized_conv2d", of_weight=[torch.int8, [1.0, 1.0], [0, 0], 1], **operands)

    # Multipliers that make ties, that enlarge, that saturate, and that bring 31 bits down to 8.
    scales = [2.0, 24.0, 1e9, 1e-6, 1e-6]
    yield case(
        "quantized_matmul",
        defined.quantized_product,
        input=sample(16, 3, dtype="u8", low=97, high=104),
        weight=sample(3, 5, dtype="i8"),
        bias=tensor([0, 0, 0, -2_000_000_000, 1_999_999_999], "i32"),
        of_input=unsigned,
        of_weight=[torch.int8, scales, [0] * 5, -1],
        of_output=[torch.uint8, 1.0, 128],
    )


def cases() -> Iterator[Case]:
    for family in (convolutions, pools, resampling, shuffles, norms, sequences, losses, quantized):
        yield from family()
