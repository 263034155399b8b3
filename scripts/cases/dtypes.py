"""Cases for the dtypes other than f32 and i32, for promotion, and for casts."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from case import DTYPES, Case, case, lookup, refused, sample, tensor
from torch import Tensor

# Nine digits of an f32 are not exactly its value, but nearer to it than to any other.
EXACT = {"atol": 0.0, "rtol": 1e-8}


def cases() -> Iterator[Case]:
    yield from halves()
    yield from doubles()
    yield from integers()
    yield from promotion()
    yield from casts()
    yield from shorts()


def halves() -> Iterator[Case]:
    for dtype in ["f16", "bf16"]:
        x, y = sample(3, 7, dtype=dtype), sample(7, dtype=dtype)
        yield case("mul", input=x, other=y).within(**EXACT)
        yield case("F.gelu", input=x, approximate="tanh")
        yield case("softmax", input=x, dim=1)
        yield case("var", input=x + 100, dim=1)
        yield case("matmul", input=x, other=sample(7, 2, dtype=dtype))
        yield case("sort", input=x.round(), dim=1, stable=True)
        # A sum kept in the dtype would overflow, or stop growing.
        yield case("mean", input=torch.full([1024], 100, dtype=DTYPES[dtype]))
        yield case("cumsum", input=tensor([2048] + [1] * 40, dtype), dim=0)
    x = sample(2, 7, dtype="f16")
    yield case("F.layer_norm", input=x, normalized_shape=[7])
    yield case("dot", input=tensor([300, 300, 1], "f16"), tensor=tensor([300, -300, 1], "f16"))
    yield case("scatter_add", input=x, dim=1, index=sample(2, 7, dtype="i32", low=0), src=x)
    # The scalar is not rounded to f16, which could not hold it.
    yield case("mul", input=tensor([2**-10, -(2**-8)], "f16"), other=1e5)
    yield case("nan_to_num", input=tensor([math.nan, math.inf, -math.inf, 1], "f16"))


def doubles() -> Iterator[Case]:
    x = sample(3, 7, dtype="f64") / 3
    yield case("F.mish", input=x)
    yield case("add", input=x, other=0.1)
    yield case("logsumexp", input=x, dim=[0])
    yield case("cumprod", input=x, dim=1)
    yield case("matmul", input=x, other=x.T)
    yield case("argsort", input=1 + x * 1e-12, dim=1, stable=True)
    yield case("linspace", start=-1, end=2, steps=8, dtype=torch.float64)


def as_u32(op: str, **args: Any) -> Case:
    """PyTorch has few ops on u32. Its answer in i64 wraps to the same bits."""

    def reference(**given: Any) -> Tensor:
        wide = {key: x.long() if isinstance(x, Tensor) else x for key, x in given.items()}
        result: Tensor = lookup(op)(**wide)
        return result.to(torch.uint32) if op not in ("lt", "argsort") else result

    return case(op, reference, **args)


def integers() -> Iterator[Case]:
    small = tensor([-128, -7, -1, 0, 5, 127], "i8")
    yield case("mul", input=small, other=small)
    yield case("abs", input=small)
    yield case("floor_divide", input=small, other=3)
    yield case("bitwise_right_shift", input=small, other=2)
    yield case("sum", input=small.repeat(3).abs())
    yield case("topk", input=small, k=2)
    yield case("sub", input=tensor([0, 3, 255], "u8"), other=4)
    yield case("cumsum", input=tensor([200, 200, 200], "u8"), dim=0)
    yield case("cumsum", input=sample(9, dtype="bool"), dim=0)
    yield case("matmul", lambda input, other: input.int() @ other.int(), input=small, other=small)
    yield case("bitwise_xor", input=sample(2, 5, dtype="bool"), other=sample(5, dtype="bool"))

    large = tensor([0, 7, 2**31, 2**32 - 1, 3_000_000_000], "u32")
    yield as_u32("add", input=large, other=2**31)
    yield as_u32("remainder", input=large, other=1000)
    yield as_u32("bitwise_right_shift", input=large, other=3)
    yield as_u32("lt", input=large, other=2**31)
    yield as_u32("amax", input=large)
    yield as_u32("argsort", input=large, stable=True)

    wide = tensor([-(2**62), -(2**33) - 1, 5, 2**53 + 1], "i64")
    yield case("remainder", input=wide, other=2**32 + 3)
    yield case("bitwise_left_shift", input=wide, other=tensor([0, 3, 40, 9], "i64"))
    yield case("sum", input=wide)
    yield case("cummax", input=wide.flip(0), dim=0)

    counts = tensor([0, 1, 31, 32, -1], "i32")
    yield case("bitwise_left_shift", input=tensor(-5, "i32"), other=counts)
    yield case("bitwise_right_shift", input=tensor(-5, "i32"), other=counts)
    yield refused("add", input=small, other=128)
    yield refused("bitwise_and", input=sample(2), other=1)


def shorts() -> Iterator[Case]:
    signed = tensor([-32768, -300, -1, 0, 5, 32767], "i16")
    yield case("mul", input=signed, other=signed)
    yield case("floor_divide", input=signed, other=7)
    yield case("bitwise_right_shift", input=signed, other=9)
    yield case("sum", input=signed.repeat(3)[2:])
    yield case("topk", input=signed, k=2)
    yield case("add", input=signed, other=tensor(200, "u8").repeat(6))
    yield case(
        "matmul", lambda input, other: input.int() @ other.int(), input=signed[1:], other=signed[1:]
    )
    yield Case("to", {"input": signed, "dtype": torch.uint16}, [signed.to(torch.uint16)], EXACT)

    unsigned = tensor([65535, 7, 32768, 0], "u16")
    yield Case("to", {"input": unsigned, "dtype": torch.float32}, [unsigned.float()], EXACT)
    yield Case(
        "argsort", {"input": unsigned, "stable": True}, [unsigned.int().argsort().int()], EXACT
    )


def promotion() -> Iterator[Case]:
    for left, right in [("f16", "bf16"), ("i32", "f16"), ("bool", "i8"), ("f32", "f64")]:
        yield case("add", input=sample(2, 3, dtype=left), other=sample(3, dtype=right))
    yield case("div", input=sample(4, dtype="i8"), other=tensor([1, 2, 3, 200], "u8"))
    yield case("mul", input=sample(4, dtype="u8"), other=0.5)
    yield case("add", input=sample(4, dtype="bool"), other=2)
    yield case("cat", tensors=[sample(2, dtype="i8"), sample(3, dtype="f16")])

    # These rules are Twinsor's own: PyTorch gives i16, cannot promote u32, and favours rank 1.
    for x, y, promoted in [
        (tensor([255, 3], "u8"), tensor([127, -128], "i8"), "i32"),
        (tensor([2**32 - 1, 3], "u32"), tensor([1, -9], "i32"), "i64"),
        (tensor([1, 2], "f16"), tensor(1e6), "f32"),
    ]:
        total = (x.double() + y.double()).to(DTYPES[promoted])
        yield Case("add", {"input": x, "other": y}, [total], {})


def casts() -> Iterator[Case]:
    def cast(x: Tensor, dtype: str) -> Case:
        return Case("to", {"input": x, "dtype": DTYPES[dtype]}, [x.to(DTYPES[dtype])], EXACT)

    yield cast(tensor([0, 127, 128, 229, 255], "u8"), "f32")
    yield cast(sample(4, 3, dtype="u8", high=256)[:, 1], "f32")
    yield cast(tensor([1 + 2**-11, 1 + 3 * 2**-11, 65519, 65520, 2**-24, math.nan]), "f16")
    yield cast(tensor([1 + 2**-8, 1 + 3 * 2**-8, -math.inf, math.nan]), "bf16")
    yield cast(tensor([-1.9, -0.5, 0.5, 100.9]), "i8")
    yield cast(tensor([-1, 256, 300], "i32"), "u8")
    yield cast(tensor([0, 2**24, 2**31, 2**32 - 256], "u32"), "f32")
    yield cast(tensor([0, -0.0, 0.25, math.nan], "bf16"), "bool")
