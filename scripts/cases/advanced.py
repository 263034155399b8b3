"""Cases for advanced indexing, boxes, deformable convolution and short-time spectra."""

from collections.abc import Iterator
from typing import Any

import torch
from case import Case, case, refused, sample
from torch import Tensor
from torchvision import ops


def cases() -> Iterator[Case]:
    for family in (indexing, boxes, deformed, spectra):
        yield from family()


def places(extent: int, *shape: int) -> Tensor:
    return sample(*shape, dtype="i32", low=0, high=extent)


def entries(args: dict[str, Tensor]) -> tuple[Any, ...]:
    """The arguments `i0`, `i1` and `i2` as an index. One that is left out takes a whole axis."""
    count = max(int(name[1]) for name in args) + 1
    return tuple(args.get(f"i{entry}", slice(None)) for entry in range(count))


def index(input: Tensor, **indices: Tensor) -> Tensor:
    return input[entries(indices)]


def index_put(input: Tensor, values: Tensor, **indices: Tensor) -> Tensor:
    written = input.clone()
    written[entries(indices)] = values
    return written


def index_accumulate(input: Tensor, values: Tensor, **indices: Tensor) -> Tensor:
    return input.index_put(entries(indices), values, accumulate=True)


def unique_slices(input: Tensor, dim: int) -> list[Tensor]:
    return list(torch.unique(input, dim=dim, return_inverse=True, return_counts=True))


def indexing() -> Iterator[Case]:
    x, rows = sample(4, 3, 5), torch.tensor([3, 0], dtype=torch.int32)
    for indices in [
        {"i0": rows[:, None], "i1": places(3, 4)},
        {"i1": places(3, 2), "i2": rows},
        {"i0": rows, "i2": places(5, 2)},
        {"i0": sample(4, 3, dtype="bool")},
        {"i1": sample(3, 5, dtype="bool")},
        {"i0": torch.zeros(4, dtype=torch.bool)},
    ]:
        yield case("index", index, input=x, **indices).with_gradients()
        yield case("index_put", index_put, input=x, values=sample(1), **indices)
    yield case(
        "index_put", index_put, input=x, values=sample(2, 3), i0=rows, i2=rows
    ).with_gradients()
    summed = {"values": sample(9, 5), "i0": places(4, 9), "i1": places(3, 9)}
    yield case("index_accumulate", index_accumulate, input=x, **summed).with_gradients()
    # Its place among all the elements exists.
    yield refused("index", input=x, i0=places(1, 2), i1=rows)
    yield refused("index", input=x, i0=sample(3, dtype="bool"))

    filling = {"input": x, "mask": sample(3, 5, dtype="bool")}
    yield case("masked_scatter", source=sample(6, 10), **filling).with_gradients()
    yield refused("masked_scatter", source=sample(2), **filling)
    for dim in (0, 1):
        yield case("unique_slices", unique_slices, input=places(2, 9, 3), dim=dim)


def suppress(input: Tensor, scores: Tensor, groups: Tensor, threshold: float) -> Tensor:
    kept: Tensor = ops.batched_nms(input.float(), scores, groups, threshold)
    return kept


def boxes() -> Iterator[Case]:
    def made(count: int) -> Tensor:
        corners = places(12, count, 2)
        return torch.cat([corners, corners + 1 + places(9, count, 2)], 1)

    yield case("box_iou", ops.box_iou, boxes1=made(5).float(), boxes2=made(7).float())
    # The longest takes two blocks, with a group in both.
    for count, groups in [(0, 1), (40, 1), (1100, 3)]:
        given = {"scores": torch.randperm(count).float(), "groups": places(groups, count)}
        yield case("nms", suppress, input=made(count), threshold=0.301, **given)


def deformed() -> Iterator[Case]:
    image = {"input": sample(2, 4, 4, 5), "weight": sample(2, 2, 2, 3), "bias": sample(2)}
    moved = {"offset": sample(2, 24, 3, 3) / 2 + 0.01, "mask": sample(2, 12, 3, 3)}
    settings = {"stride": [2, 1], "padding": [1, 0]}
    convolved = case("deform_conv2d", ops.deform_conv2d, **image, **moved, **settings)
    yield convolved.with_gradients().within(atol=2e-4)
    yield refused("deform_conv2d", **image, **moved, padding=[1, 1])


def stft(input: Tensor, **settings: Any) -> list[Tensor]:
    result = torch.stft(input, return_complex=True, **settings)
    return [result.real, result.imag]


def istft(input: Tensor, imag: Tensor, **settings: Any) -> Tensor:
    return torch.istft(torch.complex(input, imag), **settings)


def spectra() -> Iterator[Case]:
    for name in ("hann", "hamming", "blackman"):
        for n, periodic in [(12, True), (7, False), (1, True)]:
            window = getattr(torch, f"{name}_window")
            yield Case(
                f"{name}_window",
                {"n": n, "periodic": periodic},
                [window(n, periodic, dtype=torch.float64).float()],
                {},
            )
    framing: dict[str, Any] = {"n_fft": 8, "window": torch.hamming_window(8)}
    variants: list[dict[str, Any]] = [{}, {"hop_length": 3, "center": False}, {"onesided": False}]
    for settings in variants:
        signal = sample(2, 21, low=-1, high=1)
        yield case("stft", stft, input=signal, **framing, **settings).with_gradients()
        real, imag = stft(signal, **framing, **settings)
        yield case("istft", istft, input=real, imag=imag, **framing, **settings)
    yield refused("istft", input=sample(5, 3), imag=sample(5, 3), n_fft=8, hop_length=9)
