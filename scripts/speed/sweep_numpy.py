"""The ops of cli/src/bench/sweep/ops.rs that NumPy has, on the inputs and settings of a row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .work import Call, Record

NAMES = {"f32": "float32", "f64": "float64", "u8": "uint8", "i32": "int32"}
GENERATOR = np.random.default_rng(0)


def sort(x: Any, axis: int) -> Any:
    order = x.argsort(axis, kind="stable")
    return np.take_along_axis(x, order, axis), order


OPS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "pow": np.power,
    "where": lambda x, y: np.where(x > 0, x, y),
    "remainder": np.remainder,
    "sin": np.sin,
    "cast": lambda x: x.astype(np.float32),
    "randn": lambda x: GENERATOR.standard_normal(x.shape, x.dtype),
    "rand": lambda x: GENERATOR.random(x.shape, x.dtype),
    "randint": lambda x, count: GENERATOR.integers(count, size=x.shape, dtype=np.int32),
    "randperm": lambda x: GENERATOR.permutation(x.size),
    "flip": lambda x, *axes: np.ascontiguousarray(np.flip(x, axes)),
    "roll": lambda x, *axes: np.roll(x, (3, 3), axes),
    "tril": np.tril,
    "stack": lambda *x: np.stack(x[:-1], x[-1]),
    "repeat_interleave": partial(np.repeat, axis=1),
    "channels_last": lambda x: np.ascontiguousarray(x.transpose(0, 2, 3, 1)),
    "cat": lambda *x: np.concatenate(x[:-1], x[-1]),
    "pad": lambda x, width: np.pad(x, [(0, 0)] * 2 + [(width, width)] * 2, "reflect"),
    "embedding": lambda index, table: table[index],
    "gather": partial(np.take_along_axis, axis=1),
    "index_select": np.take,
    "nonzero": lambda x: np.argwhere(x > 1),
    "masked_select": lambda x: x[x > 0],
    "sum": lambda x, *axes: x.sum(axes),
    "amax": lambda x, *axes: x.max(axes),
    "argmax": np.argmax,
    "var": lambda x, *axes: x.var(axes, ddof=1),
    "norm": lambda x, *axes: np.linalg.vector_norm(x, axis=axes),
    "quantile": lambda x, axis: np.quantile(x, 0.9, axis),
    "kthvalue": lambda x, k: np.partition(x, k - 1)[..., k - 1],
    "histogram": lambda x, bins: np.histogram(x, bins, (-4, 4)),
    "bincount": np.bincount,
    "median": np.median,
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    "sort": sort,
    "unique": np.unique,
    "matmul": np.matmul,
    "linear": lambda x, weight, bias=0: x @ weight.T + bias,
    "einsum": partial(np.einsum, "bqhd,bkhd->bhqk", optimize=True),
    "kron": np.kron,
    "solve": np.linalg.solve,
    "inv": np.linalg.inv,
    "slogdet": np.linalg.slogdet,
    "lstsq": np.linalg.lstsq,
    "cholesky": np.linalg.cholesky,
    "qr": np.linalg.qr,
    "eigh": np.linalg.eigh,
    "svd": partial(np.linalg.svd, full_matrices=False),
    "fft": lambda x, *axes: np.fft.fftn(x, axes=axes),
    "rfft": lambda x, *axes: np.fft.rfftn(x, axes=axes),
}


def draw(described: Record, dtype: Any) -> Any:
    shape, values = described["shape"], described["values"]
    if values == "indices":
        return GENERATOR.integers(described["below"], size=shape)
    if dtype.kind != "f":
        return GENERATOR.integers(np.iinfo(dtype).max, size=shape, dtype=dtype)
    if values == "positive":
        return GENERATOR.random(shape, dtype) + 0.5
    x = GENERATOR.standard_normal(shape, dtype)
    if values == "positive_definite":
        return x @ x.mT / shape[-1] + np.eye(shape[-1], dtype=dtype)
    return x


def prepare(record: Record) -> Call | None:
    if record["backward"] or record["op"] not in OPS or record["dtype"] not in NAMES:
        return None
    inputs = [draw(it, np.dtype(NAMES[record["dtype"]])) for it in record["inputs"]]
    return partial(OPS[record["op"]], *inputs, *record["settings"])
