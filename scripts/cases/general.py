"""Cases for the general ops: their corners, and the calls that they must refuse."""

from collections.abc import Iterator
from math import inf, nan

import torch
from case import Case, case, refused, sample, tensor

SPECIAL = tensor([-inf, -1e30, -100, -3, -0.0, 0.5, 3, 100, 1e30, inf, nan])


def cases() -> Iterator[Case]:
    for family in (functions, statistics, creation, shapes, indexing, searching, products):
        yield from family()


def functions() -> Iterator[Case]:
    for op in ["sigmoid", "F.logsigmoid", "F.selu", "F.softplus", "F.relu", "frac", "sign"]:
        yield case(op, input=SPECIAL)
    yield case("F.hardtanh", input=SPECIAL, min_val=-2.0, max_val=0.25)
    yield case("clamp", input=SPECIAL, min=2.0, max=1.0)
    yield case("F.glu", input=sample(3, 4))
    yield refused("F.glu", input=sample(3))
    for op in ["hypot", "logaddexp"]:
        yield case(op, input=SPECIAL[:, None], other=SPECIAL)
    yield case("lerp", input=sample(2, 3), end=sample(3), weight=sample(2, 3, low=-1, high=2))
    near = tensor([1, 1 + 2**-20, 1.001, inf, -inf, nan])
    yield case("isclose", input=near[:, None], other=near, equal_nan=True)
    yield case("allclose", input=near[:3], other=tensor([1, 1, 1]))
    yield case("allclose", input=near[:3], other=tensor([1, 1, 1]), rtol=0.01)


def statistics() -> Iterator[Case]:
    x = sample(3, 4, 5)
    for p in [2, 0, 3, -inf]:
        yield case("norm", input=x, p=p, dim=[0, 2])
    yield case("var", input=x + 3e4, dim=[1, 2])
    yield case("var", input=sample(2, 0), dim=[1], correction=-2)
    yield case("std", input=torch.full([37], 1.1e8))
    yield case("logsumexp", input=tensor([[-inf, -inf], [inf, 1], [nan, 1], [1e4, 1e4]]), dim=[1])
    yield case("logsumexp", input=sample(2, 0), dim=[1])
    yield case("count_nonzero", input=x.round(), dim=[0, 1])
    for op in ["all", "any"]:
        yield case(op, input=sample(2, 0), dim=1)
    lanes = tensor([[3, 1, 3, 0], [1, nan, 0, nan]])
    yield case("median", input=lanes, dim=1)
    yield case("quantile", input=lanes, q=0.4, dim=1, keepdim=True)
    yield case("max", input=lanes, dim=1)
    yield case("min", input=lanes, dim=0, keepdim=True)
    yield refused("max", input=sample(2, 0), dim=1)
    yield case("cummin", input=lanes, dim=1)
    yield case("kthvalue", input=tensor([[4, 1, 3, 0], [1, nan, 0, 7]]), k=3)
    yield case("topk", input=tensor([4, nan, 3, 0]), k=3, largest=False)
    yield case("diff", input=x, dim=1)
    yield refused("median", input=sample(2, 0), dim=1)
    yield refused("topk", input=x, k=6)


def creation() -> Iterator[Case]:
    yield case("arange", start=-100, end=100, step=2.7, dtype=torch.float32)
    yield case("arange", start=3, end=3, step=1, dtype=torch.float32)
    yield case("arange", start=2**31 - 1, end=-(2**31), step=-(2**30), dtype=torch.int32)
    yield case("arange", start=255, end=-1, step=-51, dtype=torch.uint8)
    yield refused("arange", start=0, end=5, step=0, dtype=torch.int32)
    yield refused("arange", start=0, end=5, step=-1, dtype=torch.int32)
    yield refused("arange", start=0, end=300, step=1, dtype=torch.uint8)
    for steps in [0, 1, 2, 31]:
        yield case("linspace", start=700, end=-300.5, steps=steps, dtype=torch.float32)
    yield case("eye", n=3, m=4, dtype=torch.float32)
    yield case("full_like", input=sample(2, 3), fill_value=-inf)
    yield case("meshgrid", tensors=[sample(2), sample(), sample(3)])


def shapes() -> Iterator[Case]:
    x = sample(2, 3, 4)
    yield case("movedim", input=x, source=[0, -1], destination=[1, 0])
    yield case("unflatten", input=x, dim=2, sizes=[2, -1])
    yield case("split_copy", input=x, split_size=3, dim=2)
    yield case("split_with_sizes", input=x, split_sizes=[1, 0, 2], dim=1)
    yield case("unfold_copy", input=x, dimension=2, size=2, step=1)
    yield case("slice_copy", input=x, dim=2, start=-3, end=99, step=2)
    yield case("slice_scatter", input=x, src=sample(2, 2, 4), dim=1, start=0, end=3, step=2)
    yield case("diag_embed", input=x[0], offset=-1)
    yield case("diag", input=x[0], diagonal=2)
    yield case("tril", input=x, diagonal=2**40)
    yield case("tile", input=sample(2, 1, 2, 1, 2, 1, 1, 2), dims=[2, 2, 1, 1, 1, 1, 1, 2])
    yield case("repeat_interleave", input=x, repeats=2, dim=1)
    yield case("repeat_interleave", input=x, repeats=tensor([2, 0, 3], "i32"), dim=1)
    yield refused("repeat_interleave", input=x, repeats=tensor([2, -1, 3], "i32"), dim=1)
    yield refused("repeat_interleave", input=x, repeats=tensor([2**31 - 1] * 3, "i32"), dim=1)
    yield case("roll", input=x, shifts=-5)
    yield case("cat", tensors=[sample(0), x, x], dim=1)
    for mode in ["constant", "reflect", "replicate", "circular"]:
        yield case("F.pad", input=x, pad=[2, -1, -1, 1], mode=mode)
    yield refused("F.pad", input=x, pad=[4, 0], mode="reflect")


def indexing() -> Iterator[Case]:
    x, source = sample(3, 4), sample(3, 6)
    index = sample(3, 6, dtype="i32", low=0, high=3)
    for reduce in ["sum", "prod", "mean", "amax", "amin"]:
        own = reduce in ("prod", "amin")
        args = {"input": x, "dim": 1, "index": index, "src": source}
        yield case("scatter_reduce", **args, reduce=reduce, include_self=own)
    yield case("index_add", input=x, dim=1, index=index[0], source=source)
    yield case("index_fill", input=x, dim=0, index=tensor([2, 0], "i64"), value=7)
    yield case("unique", input=sample(4, 5, dtype="i32"))

    for outside in [tensor([0, 4], "i32"), tensor([-1, 0], "i32"), tensor([1, 2**32], "i64")]:
        yield refused("index_select", input=x, dim=1, index=outside)
        yield refused("gather", input=x, dim=1, index=outside[None])
        yield refused("scatter", input=x, dim=1, index=outside[None], src=source)
        yield refused("index_add", input=x, dim=1, index=outside, source=source[:, :2])
        yield refused("F.one_hot", input=outside, num_classes=4)
    # The device still works.
    yield case("index_select", input=x, dim=1, index=tensor([0, 3], "i32"))


def searching() -> Iterator[Case]:
    rows = sample(2, 11).round().sort().values
    for right in [False, True]:
        yield case("searchsorted", sorted_sequence=rows[0], input=SPECIAL[:, None], right=right)
        yield case("searchsorted", sorted_sequence=rows, input=sample(2, 9).round(), right=right)
    labels = sample(30, dtype="i32", low=0, high=6)
    yield case("bincount", input=labels, minlength=8)
    yield case("bincount", input=labels, weights=sample(30))
    yield refused("bincount", input=labels - 1)
    yield case("histogram", input=sample(60).round(), bins=4, range=[-2.0, 2.0])
    yield case("histogram", input=sample(6, 10), bins=4)
    yield case("histogram", input=tensor([3, 3]), bins=2)


def products() -> Iterator[Case]:
    yield case("dot", input=sample(9), tensor=sample(9))
    yield case("outer", input=sample(2), vec2=sample(3))
    yield case("cross", input=sample(2, 3), other=sample(1, 3), dim=1)
    yield case("trace", input=sample(3, 4))
    contractions: list[tuple[str, list[tuple[int, ...]]]] = [
        ("bhqd,bhkd->bhqk", [(2, 2, 3, 4), (2, 2, 5, 4)]),
        ("...ij,...jk", [(2, 1, 2, 3), (3, 3, 2)]),
        ("ij, kl, jk -> li", [(2, 3), (4, 2), (3, 4)]),
        ("iij,jB,B", [(2, 2, 3), (3, 1), (4,)]),
        ("ba", [(2, 3)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        (",i->i", [(), (3,)]),
    ]
    for equation, sizes in contractions:
        yield case("einsum", equation=equation, operands=[sample(*size) for size in sizes])
    for equation in ["ij,jk", "i", "ii", "ij->k", "ij->ii", "i.j", "i...j...", "ij->->"]:
        yield refused("einsum", equation=equation, operands=[sample(2, 3)])
