"""The ops of cli/src/bench/sweep/ops.rs in PyTorch. Each takes the row's inputs and settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchvision
from torch import fft, linalg
from torch.nn import functional as F

from .work import Call, Record

DEVICE = "cuda"
NAMES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
NAMES |= {"u8": "uint8", "i8": "int8", "i32": "int32", "i64": "int64"}


def rotary(x: Any, cos: Any, sin: Any) -> Any:
    (first, second), cos, sin = x.chunk(2, -1), cos.detach(), sin.detach()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def boxes(x: Any) -> Any:
    corner = x[:, :2] * 100
    return torch.cat([corner, corner + x[:, 2:] * 8], 1)


def fft_convolve(x: Any, kernel: Any) -> Any:
    length = x.shape[-1] + kernel.shape[-1] - 1
    padded = min(3 << (length // 3).bit_length(), 1 << length.bit_length())
    return fft.irfft(fft.rfft(x, padded) * fft.rfft(kernel, padded), padded)[..., :length]


def gaussian(x: Any, sigma: int) -> Any:
    radius = 4 * sigma
    weights = (-0.5 * (torch.arange(-radius, radius + 1, device=DEVICE) / sigma) ** 2).softmax(0)
    padded = F.pad(x[:, None], [radius] * 4, "reflect")
    return F.conv2d(F.conv2d(padded, weights.view(1, 1, -1, 1)), weights.view(1, 1, 1, -1))


def median_filter(x: Any, size: int) -> Any:
    windows = F.pad(x, [size // 2] * 4, "reflect").unfold(1, size, 1).unfold(2, size, 1)
    return windows.flatten(-2).median(-1)


def batch_norm(x: Any, weight: Any, bias: Any) -> Call:
    mean, var = weight.detach().clone(), bias.detach().clone()
    return lambda: F.batch_norm(x, mean, var, weight, bias, training=True)


def sparse_matmul(x: Any, values: Any, columns: Any) -> Call:
    rows = torch.arange(len(x), device=DEVICE)[:, None].expand_as(columns)
    places = torch.stack([rows, columns]).flatten(1)
    wide = torch.sparse_coo_tensor(places, values.flatten(), [len(x)] * 2).to_sparse_csr()
    indices = wide.crow_indices().int(), wide.col_indices().int()
    matrix = torch.sparse_csr_tensor(*indices, wide.values(), wide.shape)
    return lambda: matrix @ x


def index_copy(x: Any, source: Any) -> Call:
    index = torch.randperm(x.shape[1], device=DEVICE)[: source.shape[1]]
    return lambda: x.index_copy(1, index, source)


def roi_align(x: Any, corners: Any, size: int) -> Any:
    return torchvision.ops.roi_align(x, F.pad(boxes(corners.detach()), [1, 0]), size)


def conv(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, w, stride, padding, groups: function(x, w, None, stride, padding, 1, groups)


def resize(mode: str) -> Callable[..., Any]:
    return lambda x, *size: F.interpolate(x, size, mode=mode)


def attention(query: Any, key: Any, value: Any, is_causal: bool = False) -> Any:
    options = {"is_causal": is_causal, "enable_gqa": query.shape[1] != key.shape[1]}
    return F.scaled_dot_product_attention(query, key, value, **options)


OPS: dict[str, Callable[..., Any]] = {
    "add": torch.add,
    "pow": torch.pow,
    "where": lambda x, y: torch.where(x > 0, x, y),
    "gelu": F.gelu,
    "erfinv": lambda x: (x - 0.6).erfinv(),
    "lgamma": torch.lgamma,
    "mish": F.mish,
    "remainder": torch.remainder,
    "prelu": F.prelu,
    "sin": torch.sin,
    "swiglu": lambda x, y: F.silu(x) * y,
    "cast": lambda x: x.float(),
    "randn": torch.randn_like,
    "rand": torch.rand_like,
    "randint": lambda x, count: torch.randint_like(x, count),
    "randperm": lambda x: torch.randperm(x.numel(), dtype=torch.int32, device=DEVICE),
    "multinomial": partial(torch.multinomial, replacement=True),
    "dropout": partial(F.dropout, p=0.1),
    "flip": lambda x, *axes: x.flip(axes),
    "roll": lambda x, *axes: x.roll((3, 3), axes),
    "tril": torch.tril,
    "stack": lambda *x: torch.stack(x[:-1], x[-1]),
    "repeat_interleave": partial(torch.repeat_interleave, dim=1),
    "channels_last": lambda x: x.permute(0, 2, 3, 1).contiguous(),
    "cat": lambda *x: torch.cat(x[:-1], x[-1]),
    "pad": lambda x, width: F.pad(x, [width] * 4, "reflect"),
    "pixel_shuffle": F.pixel_shuffle,
    "rotary": rotary,
    "embedding": F.embedding,
    "gather": lambda x, index: x.gather(1, index),
    "scatter_add": lambda x, index, y: x.scatter_add(1, index, y),
    "index_add": lambda x, index, y: x.index_add(0, index, y),
    "index_select": lambda x, index, axis: x.index_select(axis, index),
    "index_put": lambda x, rows, columns, y: x.index_put((rows, columns), y, accumulate=True),
    "scatter_max": lambda x, index, y: x.scatter_reduce(1, index, y, "amax"),
    "one_hot": F.one_hot,
    "nonzero": lambda x: (x > 1).nonzero(),
    "masked_select": lambda x: x.masked_select(x > 0),
    "sum": lambda x, *axes: x.sum(axes, keepdim=True),
    "amax": lambda x, *axes: x.amax(axes, keepdim=True),
    "argmax": torch.argmax,
    "var": lambda x, *axes: x.var(axes, keepdim=True),
    "logsumexp": lambda x, *axes: x.logsumexp(axes, keepdim=True),
    "max": lambda x, axis: x.max(axis, keepdim=True).values,
    "norm": lambda x, *axes: linalg.vector_norm(x, 2, axes, keepdim=True),
    "quantile": lambda x, axis: x.quantile(0.9, axis),
    "kthvalue": torch.kthvalue,
    "histogram": lambda x, bins: x.histc(bins, -4, 4),
    "bincount": torch.bincount,
    "median": lambda x, axis: x.median(axis) if x.dim() > 1 else x.median(),
    "cumsum": torch.cumsum,
    "cumprod": torch.cumprod,
    "cummax": torch.cummax,
    "sort": lambda x, axis: x.sort(dim=axis, stable=True),
    "topk": torch.topk,
    "unique": torch.unique,
    "softmax": torch.softmax,
    "log_softmax": torch.log_softmax,
    "normalize": lambda x, axis: F.normalize(x, 2, axis),
    "instance_norm": F.instance_norm,
    "local_response_norm": F.local_response_norm,
    "layer_norm": lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
    "rms_norm": lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-5),
    "group_norm": lambda x, weight, bias, groups: F.group_norm(x, groups, weight, bias),
    "cross_entropy": partial(F.cross_entropy, reduction="none"),
    "bce_with_logits": lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid()),
    "mse_loss": F.mse_loss,
    "matmul": lambda a, b: torch._int_mm(a, b) if a.dtype == torch.int8 else a @ b,
    "linear": F.linear,
    # PyTorch has no Q4_0, so it keeps the weights in 16 bits.
    "linear_q4_0": F.linear,
    "cdist_l1": partial(torch.cdist, p=1),
    "einsum": partial(torch.einsum, "bqhd,bkhd->bhqk"),
    "kron": torch.kron,
    "im2col": F.unfold,
    "cdist": torch.cdist,
    "conv1d": conv(F.conv1d),
    "conv2d": conv(F.conv2d),
    "conv3d": conv(F.conv3d),
    "conv_transpose2d": lambda x, w, *settings: F.conv_transpose2d(x, w, None, *settings),
    "attention": attention,
    "causal_attention": partial(attention, is_causal=True),
    "masked_attention": lambda *x: F.scaled_dot_product_attention(*x[:3], x[3].detach()),
    "max_pool3d": F.max_pool3d,
    "adaptive_max_pool2d": F.adaptive_max_pool2d,
    "max_pool2d": F.max_pool2d,
    "avg_pool2d": F.avg_pool2d,
    "adaptive_avg_pool2d": F.adaptive_avg_pool2d,
    "nearest": resize("nearest"),
    "bilinear": resize("bilinear"),
    "bicubic": resize("bicubic"),
    "grid_sample": lambda x, grid: F.grid_sample(x, grid * 0.4, align_corners=False),
    "roi_align": roi_align,
    "box_iou": lambda a, b: torchvision.ops.box_iou(boxes(a), boxes(b)),
    "nms": lambda x, scores: torchvision.ops.nms(boxes(x), scores, 0.5),
    "solve": linalg.solve,
    "inv": linalg.inv,
    "slogdet": lambda x: linalg.slogdet(x)[1],
    "lstsq": linalg.lstsq,
    "matrix_exp": lambda x: linalg.matrix_exp(x * 0.1),
    "cholesky": linalg.cholesky,
    "solve_triangular": partial(linalg.solve_triangular, upper=False),
    "qr": linalg.qr,
    "eigh": linalg.eigh,
    "svd": partial(linalg.svd, full_matrices=False),
    "fft": lambda x, *axes: fft.fftn(x, dim=axes),
    "rfft": lambda x, *axes: fft.rfftn(x, dim=axes).real,
    "stft": lambda x, size: x.stft(size, window=x.new_ones(size), return_complex=True),
    "fft_convolve": fft_convolve,
    "gaussian": gaussian,
    "median_filter": median_filter,
    "dilate": lambda x, size: F.max_pool2d(x, size, 1, size // 2),
}
# These give the call that is timed.
PREPARED: dict[str, Callable[..., Call]] = {
    "searchsorted": lambda x, y: partial(torch.searchsorted, y.sort().values, x),
    "index_copy": index_copy,
    "batch_norm": batch_norm,
    "sparse_matmul": sparse_matmul,
}


def draw(described: Record, dtype: Any) -> Any:
    shape, values = described["shape"], described["values"]
    if values == "indices":
        return torch.randint(described["below"], shape, device=DEVICE)
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        return torch.randint(limits.min, limits.max, shape, dtype=dtype, device=DEVICE)
    if values == "positive":
        return torch.rand(shape, dtype=dtype, device=DEVICE) + 0.5
    x = torch.randn(shape, dtype=dtype, device=DEVICE)
    if values == "positive_definite":
        return x @ x.mT / shape[-1] + torch.eye(shape[-1], dtype=dtype, device=DEVICE)
    return x


def prepare(record: Record) -> Call:
    inputs = [draw(it, getattr(torch, NAMES[record["dtype"]])) for it in record["inputs"]]
    leaves = [it.requires_grad_() for it in inputs if record["backward"] and it.is_floating_point()]
    name, arguments = record["op"], inputs + record["settings"]
    forward = PREPARED[name](*arguments) if name in PREPARED else partial(OPS[name], *arguments)
    if not leaves:
        return forward
    gradient = torch.randn_like(forward())
    return lambda: torch.autograd.grad(forward(), leaves, gradient, allow_unused=True)
