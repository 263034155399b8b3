"""One case: a call, and what PyTorch answers. tests/pytorch/case.rs describes the format."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "u16": torch.uint16,
    "i16": torch.int16,
    "i32": torch.int32,
    "u32": torch.uint32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}

# Half floats may land on the other side of a rounding, and f64 must show more than f32 could.
TOLERANCES = {
    torch.float16: {"rtol": 2.0**-10},
    torch.bfloat16: {"rtol": 2.0**-7},
    torch.float64: {"atol": 1e-12, "rtol": 1e-11},
}

# Ops whose last result is a position or a count, which Twinsor gives as i32 whatever the input.
INDEX_OPS = {
    *("argmax", "argmin", "argsort", "sort", "topk", "cummax", "cummin", "nonzero"),
    *("max", "min"),
    *("kthvalue", "count_nonzero", "searchsorted", "bincount", "F.one_hot"),
}

Function = Callable[..., Any]


def histogram(input: Tensor, **settings: Any) -> tuple[Tensor, Tensor]:
    counts, edges = torch.histogram(input, **settings)
    return counts.int(), edges


# Ops that take no keywords in PyTorch, or of whose results Twinsor gives a part or another dtype.
ADAPTED: dict[str, Function] = {
    "einsum": lambda equation, operands: torch.einsum(equation, *operands),
    "meshgrid": lambda tensors: torch.meshgrid(*tensors, indexing="ij"),
    "median": lambda input, **axis: results(torch.median(input, **axis))[0],
    "histogram": histogram,
}


@dataclass(frozen=True)
class Case:
    """A call and its results. With no results, the call must fail."""

    op: str
    args: dict[str, Any]
    outputs: list[Tensor] | None
    tolerance: dict[str, float]
    function: Function | None = None
    grads: dict[str, Tensor] = field(default_factory=dict)

    def within(self, **tolerance: float) -> "Case":
        """The same case with another `atol` or `rtol`."""
        return replace(self, tolerance=self.tolerance | tolerance)

    def with_gradients(self) -> "Case":
        """The same case with the gradients of its tensors, if all are finite and of f32 or f64."""
        tensors = {key: x for key, x in self.args.items() if isinstance(x, Tensor)}
        reals = {key: x for key, x in tensors.items() if x.is_floating_point()}
        involved = [*reals.values(), *(self.outputs or [])[:1]]
        if not self.function or not all(x.itemsize >= 4 and x.isfinite().all() for x in involved):
            return self
        leaves = {key: x.double().clone().requires_grad_() for key, x in reals.items()}
        args = {key: widen(value) for key, value in self.args.items()} | leaves
        try:
            output = results(self.function(**args))[0]
            weights = torch.arange(output.numel()).double().cos().reshape(output.shape)
            output.backward(weights)
        except (RuntimeError, IndexError):
            return self
        grads = {
            key: x.grad.to(reals[key].dtype) for key, x in leaves.items() if x.grad is not None
        }
        return (
            replace(self, grads=grads) if all(x.isfinite().all() for x in grads.values()) else self
        )

    def record(self, name: str) -> dict[str, Any]:
        """The case as JSON."""
        args = {key: encode(value) for key, value in self.args.items()}
        answer: dict[str, Any] = (
            {"fails": True} if self.outputs is None else {"outputs": encode(self.outputs)}
        )
        if self.grads:
            answer["grads"] = {key: encode(value) for key, value in self.grads.items()}
        return {"id": name, "op": self.op, "args": args, **answer, **self.tolerance}


def case(op: str, reference: Function | None = None, /, **args: Any) -> Case:
    """Calls `op`, or the `reference` that stands for it where PyTorch has no such call.

    The dtypes are those of the call as it stands, and the float values come from a second call
    in f64.
    """
    function = reference or lookup(op)
    outputs = results(function(**args))
    # The limits that `nan_to_num` gives are those of the dtype itself.
    if op != "nan_to_num" and any(output.is_floating_point() for output in outputs):
        exact = results(function(**{key: widen(value) for key, value in args.items()}))
        outputs = [
            precise.to(output.dtype) if output.is_floating_point() else output
            for output, precise in zip(outputs, exact, strict=True)
        ]
    # PyTorch widens to i64 where Twinsor keeps i32.
    sources = [value for key, value in args.items() if key != "index"]
    wide = torch.int64 in dtypes(sources)
    for place, output in enumerate(outputs):
        is_index = op in INDEX_OPS and place == len(outputs) - 1
        if output.dtype == torch.int64 and (is_index or not wide):
            outputs[place] = output.to(torch.int32)
    tolerance = TOLERANCES.get(outputs[0].dtype, {}) if outputs else {}
    return Case(op, args, outputs, tolerance, function)


def refused(op: str, /, **args: Any) -> Case:
    """A call that must give an error."""
    return Case(op, args, None, {})


def lookup(op: str) -> Function:
    if op in ADAPTED:
        return ADAPTED[op]
    module = torch.nn.functional if op.startswith("F.") else torch
    function: Function = getattr(module, op.removeprefix("F."))
    return function


def results(value: Any) -> list[Tensor]:
    values = value if isinstance(value, tuple | list) else [value]
    return [torch.as_tensor(item) for item in values]


def dtypes(value: Any) -> Iterator[torch.dtype]:
    if isinstance(value, list):
        for item in value:
            yield from dtypes(item)
    elif isinstance(value, Tensor | torch.dtype):
        yield value.dtype if isinstance(value, Tensor) else value


def widen(value: Any) -> Any:
    if isinstance(value, list):
        return [widen(item) for item in value]
    if isinstance(value, torch.dtype) and value.is_floating_point:
        return torch.float64
    return value.double() if isinstance(value, Tensor) and value.is_floating_point() else value


def encode(value: Any) -> Any:
    if isinstance(value, Tensor):
        values = value.flatten().tolist()
        if value.is_floating_point() and value.dtype != torch.float64:
            values = [float(f"{item:.9g}") for item in values]
        return {"dtype": NAMES[value.dtype], "shape": list(value.shape), "values": encode(values)}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, torch.dtype):
        return NAMES[value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def sample(*shape: int, dtype: str = "f32", low: float = -4, high: float = 4) -> Tensor:
    """Random values in `[low, high)`. Floats are multiples of 1/32: short, and exact in bf16."""
    if dtype == "bool":
        return torch.rand(shape) < 0.5
    scale = 32 if DTYPES[dtype].is_floating_point else 1
    low = max(low, 0) if dtype.startswith("u") else low
    steps = torch.randint(round(low * scale), round(high * scale), shape)
    return (steps / scale if scale > 1 else steps).to(DTYPES[dtype])


def tensor(values: Any, dtype: str = "f32") -> Tensor:
    return torch.tensor(values, dtype=DTYPES[dtype])
