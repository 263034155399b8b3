"""Single ops on random inputs: the peers of cli/src/bench/rows/ops.rs."""

from collections.abc import Callable
from typing import Any

from .work import Record, Work, torch_dtype


def find_op(ops: dict[str, Callable[..., object]], row: str) -> Callable[..., object] | None:
    """The op of a row's own name, or else of its family: `matmul` for `matmul-f32-odd`."""
    return ops.get(row) or ops.get(row.split("-")[0])


def pytorch(record: Record) -> Work | None:
    import torch
    from torch.nn import functional

    def cross_entropy_backward(logits: Any, classes: Any) -> object:
        loss = functional.cross_entropy(logits.requires_grad_(), classes, reduction="sum")
        return torch.autograd.grad(loss, logits)

    def layer_norm_backward(x: Any, weight: Any, bias: Any, gradient: Any) -> object:
        leaves = [leaf.requires_grad_() for leaf in (x, weight, bias)]
        output = functional.layer_norm(x, weight.shape, weight, bias, 1e-5)
        return torch.autograd.grad(output, leaves, gradient)

    ops: dict[str, Callable[..., object]] = {
        "matmul": torch.matmul,
        "matvec": torch.matmul,
        "matvec-transposed": lambda x, w: x @ w.T,
        "add": torch.add,
        "tiny-add": torch.add,
        "sum": torch.sum,
        "sum-axis0": lambda x: x.sum(0),
        "chain": lambda x, y, row: torch.tanh(x * y + row) * 0.5 + x,
        "argmax": lambda x: x.argmax(-1),
        "layernorm": lambda x, w, b: functional.layer_norm(x, w.shape, w, b, 1e-5),
        "softmax": lambda x: x.softmax(-1),
        "var": lambda x: x.var(-1, keepdim=True),
        "crossentropy-backward": cross_entropy_backward,
        "layernorm-backward": layer_norm_backward,
        "cumsum": lambda x: x.cumsum(-1),
        "transpose": lambda x: x.T.contiguous(),
        "sort": lambda x: x.sort(stable=True),
        "conv": lambda x, w: functional.conv2d(x, w, padding=w.shape[-1] // 2),
        "attention": lambda q, k, v: functional.scaled_dot_product_attention(
            q, k, v, is_causal=True
        ),
        "upload": lambda x: x.cuda(),
        "download": lambda x: x.cpu(),
    }
    op = find_op(ops, record["row"])
    if op is None:
        return None
    dtype = torch_dtype(record)
    inputs = [torch.randn(shape, dtype=dtype, device="cuda") for shape in record["inputs"]]
    if record["row"] == "crossentropy-backward":
        inputs[1] = torch.randint(inputs[0].shape[1], inputs[1].shape, device="cuda")
    if record["row"] == "upload":
        inputs = [tensor.cpu() for tensor in inputs]
    return Work(lambda: op(*inputs))


def numpy(record: Record) -> Work | None:
    """NumPy takes the f32 rows that it has ops for."""
    import numpy as np

    def layernorm(x: Any, weight: Any, bias: Any) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        variance = np.square(centred).mean(-1, keepdims=True)
        return centred / np.sqrt(variance + 1e-5) * weight + bias

    def softmax(x: Any) -> Any:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def sort(x: Any) -> Any:
        order = x.argsort(kind="stable")
        return x[order], order

    ops: dict[str, Callable[..., object]] = {
        "matmul": np.matmul,
        "matvec": np.matmul,
        "matvec-transposed": lambda x, w: x @ w.T,
        "add": np.add,
        "tiny-add": np.add,
        "sum": np.sum,
        "sum-axis0": lambda x: x.sum(0),
        "chain": lambda x, y, row: np.tanh(x * y + row) * 0.5 + x,
        "argmax": lambda x: x.argmax(-1),
        "layernorm": layernorm,
        "softmax": softmax,
        "var": lambda x: x.var(-1, ddof=1, keepdims=True),
        "cumsum": lambda x: x.cumsum(-1),
        "transpose": lambda x: np.ascontiguousarray(x.T),
        "sort": sort,
        "upload": np.copy,
        "download": np.copy,
    }
    op = find_op(ops, record["row"])
    if op is None or record["dtype"] != "f32":
        return None
    generator = np.random.default_rng(0)
    inputs = [generator.standard_normal(shape, np.float32) for shape in record["inputs"]]
    return Work(lambda: op(*inputs))
