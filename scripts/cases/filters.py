"""Cases for the image filters. The answers are SciPy's, or else follow from a definition."""

import colorsys
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import torch
from case import Case, case, refused, sample, tensor
from scipy import ndimage
from torch import Tensor

Array: TypeAlias = np.ndarray[Any, Any]
Color = tuple[float, float, float]

# SciPy's plain "wrap" and "constant" are these in a filter, but not when it interpolates.
BORDERS: list[dict[str, Any]] = [
    *({"mode": mode} for mode in ("reflect", "mirror", "nearest", "grid-wrap")),
    {"mode": "grid-constant", "cval": 2.0},
]


def warp(plane: Array, matrix: list[list[float]], **settings: Any) -> Array:
    forward = np.array([*matrix, [0, 0, 1]][:3])
    back = forward if settings.pop("inverse_map", False) else np.linalg.inv(forward)
    y, x = np.indices(settings.pop("size", plane.shape))
    u, v, w = np.tensordot(back, [x, y, np.ones_like(x)], 1)
    result: Array = ndimage.map_coordinates(plane, [v / w, u / w], **{"order": 1} | settings)
    return result


def equalize_histogram(plane: Array) -> Array:
    """OpenCV's formula, in exact arithmetic."""
    darkest = int((plane == plane.min()).sum())
    if darkest == plane.size:
        return plane

    def level(value: int) -> int:
        share = Fraction(int((plane <= value).sum()) - darkest, plane.size - darkest)
        return math.floor(255 * share + Fraction(1, 2))

    return np.array([[level(value) for value in row] for row in plane], np.uint8)


FILTERS: dict[str, Callable[..., Array]] = {
    "gaussian": ndimage.gaussian_filter,
    "box_blur": ndimage.uniform_filter,
    "sobel": ndimage.sobel,
    "median": ndimage.median_filter,
    "erode": ndimage.grey_erosion,
    "dilate": ndimage.grey_dilation,
    "warp_affine": warp,
    "warp_perspective": warp,
    "integral": lambda plane: np.pad(plane.cumsum(0).cumsum(1), (1, 0)),
    "equalize_histogram": equalize_histogram,
}
PICKING = {"median", "erode", "dilate", "equalize_histogram"}


def filtered(name: str, /, **args: Any) -> Case:
    def call(input: Tensor, **settings: Any) -> Tensor:
        mixes = name not in PICKING and settings.get("order") != 0
        if mixes and not input.is_floating_point():
            input = input.long() if name == "integral" else input.float()
        planes = input.reshape(-1, *input.shape[-2:]).numpy()
        results = np.stack([FILTERS[name](plane, **settings) for plane in planes])
        return torch.from_numpy(results).reshape(*input.shape[:-2], *results.shape[1:])

    return case(f"filters.{name}", call, **args)


def rgb_to_lab(*rgb: float) -> Color:
    """IEC 61966-2-1, and then CIE 15."""
    light = [x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in rgb]
    mix = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
    shares = mix @ light / mix.sum(1)
    x, y, z = (np.cbrt(t) if t > 216 / 24389 else (24389 / 27 * t + 16) / 116 for t in shares)
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def rgb_to_ycbcr(red: float, green: float, blue: float) -> Color:
    """ITU-T T.871."""
    return (
        0.299 * red + 0.587 * green + 0.114 * blue,
        (-0.299 * red - 0.587 * green + 0.886 * blue) / 1.772 + 0.5,
        (0.701 * red - 0.587 * green - 0.114 * blue) / 1.402 + 0.5,
    )


FROM_RGB: dict[str, Callable[..., tuple[float, ...]]] = {
    "gray": lambda *rgb: rgb_to_ycbcr(*rgb)[:1],
    "hsv": colorsys.rgb_to_hsv,
    "ycbcr": rgb_to_ycbcr,
    "lab": rgb_to_lab,
}


def converted(source: str, input: Tensor, target: str, answer: Tensor) -> Case:
    def call(input: Tensor, **_: str) -> Tensor:
        return answer.to(input.dtype)

    return case("filters.convert_color", call, input=input, source=source, target=target)


def colors() -> Iterator[Case]:
    corners = [[0, 0, 0], [1, 1, 1], [0.5, 0.5, 0.5], [1, 0, 0], [0, 1, 1], [1 / 32, 0, 1 / 64]]
    pixels: list[Any] = [*corners, *sample(10, 3, low=0, high=1).tolist()]
    rgb = tensor(pixels).T.reshape(3, 2, 8)
    for space, convert in FROM_RGB.items():
        other = tensor([convert(*pixel) for pixel in pixels]).T.reshape(-1, 2, 8)
        # An a* is 500 times a difference of numbers near 1.
        yield converted("rgb", rgb, space, other).within(atol=2e-4 if space == "lab" else 1e-5)
        yield converted(space, other, "rgb", other.expand(3, 2, 8) if space == "gray" else rgb)
    yield refused("filters.convert_color", input=rgb.byte(), source="rgb", target="gray")
    yield refused("filters.convert_color", input=rgb, source="gray", target="rgb")
    yield refused("filters.convert_color", input=rgb[0], source="rgb", target="gray")


def windows() -> Iterator[Case]:
    image, tiny = sample(4, 5), sample(2, 1, 3)
    for border in BORDERS:
        yield filtered("gaussian", input=image, sigma=[0.6, 1.9], **border)
        yield filtered("box_blur", input=tiny, size=[3, 8], **border)
        yield filtered("sobel", input=image, axis=-2, **border)
        yield filtered("median", input=image, size=3, **border)
        yield filtered("median", input=image, size=[2, 5], **border)
        yield filtered("erode", input=image, size=[2, 3], **border)
        yield filtered("dilate", input=image, size=[3, 4], **border)
    levels = sample(4, 5, dtype="u8", high=256)
    yield filtered("gaussian", input=levels, sigma=[0, 1])
    yield filtered("gaussian", input=sample(4, 5, dtype="f64"), sigma=1.0)
    yield filtered("sobel", input=tiny, axis=-1)
    yield filtered("median", input=levels, size=3)
    yield filtered("erode", input=sample(4, 5) > -3, size=2, mode="grid-constant", cval=1.0)

    for name in ("box_blur", "median", "erode", "dilate"):
        for size in (0, 2**17, [1, 2, 3, 1]):
            yield refused(f"filters.{name}", input=tiny, size=size)
    for sigma in (-1.0, math.nan, 1e9):
        yield refused("filters.gaussian", input=tiny, sigma=sigma)
    for shape in ([3], [0, 3]):
        yield refused("filters.gaussian", input=sample(*shape), sigma=1.0)
    yield refused("filters.sobel", input=tiny, axis=0)


def warps() -> Iterator[Case]:
    image = sample(4, 5)
    turn, tilt = [[0.37, 0.21, 1.13], [-0.17, 0.43, 1.61]], [0.03, -0.05, 1.0]
    for border in BORDERS:
        yield filtered("warp_affine", input=image, matrix=turn, **border)
        yield filtered("warp_affine", input=image, matrix=turn, order=0, **border)
    back: dict[str, Any] = {"inverse_map": True, "mode": "grid-constant"}
    yield filtered("warp_affine", input=sample(2, 3, 3), matrix=turn, size=[2, 7], **back)
    yield filtered(
        "warp_perspective", input=image, matrix=[*turn, tilt], size=[5, 4], mode="mirror"
    )
    yield filtered("warp_perspective", input=image, matrix=[*turn, tilt], **back)
    yield refused("filters.warp_affine", input=image, matrix=[[1, 2, 0], [2, 4, 0]])
    yield refused("filters.warp_affine", input=image, matrix=[[1, 0, math.inf], [0, 1, 0]])
    yield refused("filters.warp_affine", input=image, matrix=turn, order=3)


def totals() -> Iterator[Case]:
    yield filtered("integral", input=sample(2, 3, 4))
    yield filtered("integral", input=sample(3, 4, dtype="u8", high=256))
    planes = [sample(5, 7, dtype="u8", low=low, high=high) for low, high in ((0, 256), (90, 99))]
    flat = torch.full((5, 7), 77, dtype=torch.uint8)
    yield filtered("equalize_histogram", input=torch.stack([*planes, flat]))
    yield filtered("equalize_histogram", input=sample(23, 29, dtype="u8", low=5, high=9))
    yield refused("filters.equalize_histogram", input=sample(2, 2))


def cases() -> Iterator[Case]:
    yield from windows()
    yield from warps()
    yield from totals()
    yield from colors()
