"""Cases for special functions, matrix functions, complex numbers, signals and volumes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import scipy
import torch
from case import Case, case, refused, sample, tensor
from torch import Tensor

INF = float("inf")


def cases() -> Iterator[Case]:
    for family in (special, dense, complex_numbers, signals, images):
        yield from family()


def special() -> Iterator[Case]:
    arguments = {
        "erfc": [-INF, -3, 0, 0.49, 0.5, 0.51, 1, 2.3, 4.1, 4.3, 6.2, 6.4, 9.1, 40, INF],
        "erfinv": [-1, -0.9999999, -0.6, 0, 1e-30, 1e-4, 0.04, 0.06, 0.52, 0.99, 1, 1.5],
        "lgamma": [-INF, -7.5, -2, -1e-5, 0, 1e-30, 0.49, 0.51, 1, 1.001, 1.999, 8.4, 8.6, 1e30],
        "sinc": [-7.3, -0.5, 0, 1e-30, 0.049, 0.051, 0.9, 2.5],
    }
    for name, values in arguments.items():
        for dtype, rtol in [("f32", 2e-6), ("f64", 1e-14)]:
            yield case(name, input=tensor(values, dtype)).within(atol=0, rtol=rtol)
        yield case(name, input=tensor([-0.7, 0.01, 0.3, 0.8])).with_gradients()


def parts(z: Tensor) -> list[Tensor]:
    return [z.real, z.imag]


def eigvals(input: Tensor) -> list[Tensor]:
    values = torch.linalg.eigvals(input)
    return parts(values.gather(-1, (values.real + 1e-5 * values.imag).argsort(-1)))


def dense() -> Iterator[Case]:
    yield case("kron", input=sample(2, 3), other=sample(2, 1, 2)).with_gradients()
    for p in (2.0, 1.0):
        yield case("cdist", x1=sample(2, 3, 4), x2=sample(5, 4) + 0.01, p=p).with_gradients()
    yield refused("cdist", x1=sample(3, 4), x2=sample(5, 3), p=2.0)
    for shape in [(3, 6), (5,), (1, 4)]:
        yield case("cov", input=sample(*shape) + 100, correction=1).with_gradients()
    sizes = tensor([0.001, 0.2, 1])[:, None, None]
    yield case("matrix_exp", input=sample(3, 4, 4) * sizes).with_gradients().within(rtol=1e-4)
    yield case("matrix_exp", input=sample(3, 4, 4, dtype="f64") * sizes)
    regular = sample(2, 3, 3) / 8 + torch.eye(3)
    for n in (0, 5, -2):
        yield case("matrix_power", input=regular, n=n)
    yield case("eigvals", eigvals, input=sample(2, 5, 5)).with_gradients()


def of_complex(function: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    """`function` of the input and any other operand, which stand as `[.., 2]`."""

    def call(**operands: Tensor) -> list[Tensor]:
        result = function(*(torch.view_as_complex(x.contiguous()) for x in operands.values()))
        return parts(result) if result.is_complex() else [result]

    return call


def complex_numbers() -> Iterator[Case]:
    z = tensor([[1.5, -2], [-3, 0.5], [-4, 0], [0.25, 0], [-0.5, -1]])
    for name in ("log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
        yield case(f"complex.{name}", of_complex(getattr(torch, name)), input=z)
    yield case(
        "complex.tanh", of_complex(torch.tanh), input=tensor([[-200, 1], [0, 0]] * 2 + [[1, 0]])
    )
    yield case("complex.pow", of_complex(lambda z: z**1.5), input=z)
    yield case("complex.on_the_right", of_complex(lambda z: 2 / z + z.real * (1 - z)), input=z)
    yield case("complex.prod", of_complex(lambda z: z.prod(0)), input=z)
    yield case("complex.mean", of_complex(lambda z: z.mean(0)), input=z)

    a, b = sample(2, 3, 3, 2) / 4 + torch.eye(3)[..., None] * 2, sample(3, 2, 2)
    yield case("complex.matmul", of_complex(torch.matmul), input=a, other=b)
    for other in (b, sample(2, 3, 2)):
        solved = case("complex.solve", of_complex(torch.linalg.solve), input=a, other=other)
        yield solved.with_gradients()
    hermitian = torch.view_as_real(torch.view_as_complex(a) + torch.view_as_complex(a).mH)
    yield case("complex.eigh", of_complex(torch.linalg.eigvalsh), input=hermitian).with_gradients()
    yield case("complex.svd", of_complex(torch.linalg.svdvals), input=b).with_gradients()


def by_scipy(function: Callable[..., Any], **fixed: Any) -> Callable[..., Tensor]:
    """`function` of a case's tensors in their order, and of its other arguments by name."""

    def call(**args: Any) -> Tensor:
        arrays = [x.numpy() for x in args.values() if isinstance(x, Tensor)]
        settings = {key: x for key, x in args.items() if not isinstance(x, Tensor)}
        return torch.from_numpy(function(*arrays, **settings, **fixed).copy())

    return call


def signals() -> Iterator[Case]:
    convolve = by_scipy(scipy.signal.fftconvolve)
    for mode in ("full", "same", "valid"):
        operands = {"input": sample(2, 6) / 4, "other": sample(2, 3) / 4}
        yield case("fftconvolve", convolve, **operands, axes=[1], mode=mode)
    yield case(
        "fftconvolve",
        convolve,
        input=sample(2, 3),
        other=sample(4, 4) / 4,
        axes=[0, 1],
        mode="same",
    )
    for name in ("dctn", "idctn"):
        for norm, axes in [("backward", [1]), ("ortho", [0, 1]), ("forward", [1])]:
            transform = by_scipy(getattr(scipy.fft, name))
            yield case(name, transform, input=sample(3, 4) / 4, axes=axes, norm=norm)
    for name in ("toeplitz", "hankel", "circulant"):
        edges = {"column": sample(4) / 4} | ({} if name == "circulant" else {"row": sample(3)})
        product = partial(structured, getattr(scipy.linalg, name))
        yield case(name, product, input=sample(len(edges.get("row", edges["column"])), 2), **edges)


def structured(build: Callable[..., Any], input: Tensor, **edges: Tensor) -> list[Tensor]:
    matrix = by_scipy(build)(**edges)
    return [matrix @ input, matrix]


def label(input: Tensor, rank: int, connectivity: int) -> Tensor:
    structure = scipy.ndimage.generate_binary_structure(rank, connectivity)
    return torch.from_numpy(scipy.ndimage.label(input.numpy(), structure)[0])


def images() -> Iterator[Case]:
    ndimage, volume = scipy.ndimage, sample(3, 4, 5)
    for name in ("correlate", "convolve"):
        weighted = by_scipy(getattr(ndimage, name), mode="constant")
        yield case(f"ndimage.{name}", weighted, input=sample(4, 5), other=sample(2, 3) / 4)
    weighted = by_scipy(ndimage.convolve, mode="constant")
    yield case("ndimage.convolve", weighted, input=volume, other=sample(2, 3, 2) / 4)
    yield case(
        "volume.gaussian", by_scipy(ndimage.gaussian_filter), input=volume, sigma=[0.6, 0, 1]
    )
    for name in ("median_filter", "grey_dilation"):
        yield case(f"volume.{name}", by_scipy(getattr(ndimage, name)), input=volume, size=[2, 3, 3])
    for shape, connectivity, share in [
        ((14, 15), 1, 0.55),
        ((14, 15), 2, 0.4),
        ((5, 6, 7), 1, 0.3),
        ((5, 6, 7), 3, 0.1),
    ]:
        yield case(
            "label",
            label,
            input=torch.rand(shape) < share,
            rank=len(shape),
            connectivity=connectivity,
        )
