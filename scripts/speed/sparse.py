"""Sparse products and solvers: the peers of cli/src/bench/rows/sparse.rs.

PyTorch multiplies with 32-bit indices and with 64-bit ones, and the faster counts.
"""

import warnings
from functools import partial
from typing import Any

from .graphs import graphed
from .work import Record, Rows, Work, torch_dtype

ITERATIONS = 200


def grid(record: Record) -> tuple[list[Any], Any]:
    """The five-point Laplacian with indices of each width, and a random vector."""
    import torch

    (side,) = record["sizes"]
    count, dtype = side * side, torch_dtype(record)
    point = torch.arange(count, device="cuda")
    row, column = point // side, point % side
    exists = torch.stack([row > 0, column > 0, row >= 0, column < side - 1, row < side - 1], 1)
    steps = torch.tensor([-side, -1, 0, 1, side], device="cuda")
    weights = torch.tensor([-1, -1, 4, -1, -1], dtype=dtype, device="cuda")
    offsets = torch.nn.functional.pad(exists.sum(1).cumsum(0), (1, 0))
    columns, values = (point[:, None] + steps)[exists], weights.expand(count, 5)[exists]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse")
        matrices = [
            torch.sparse_csr_tensor(offsets.to(index), columns.to(index), values, (count, count))
            for index in (torch.int32, torch.int64)
        ]
    return matrices, torch.randn(count, dtype=dtype, device="cuda")


def spmv(record: Record) -> Work:
    matrices, x = grid(record)
    narrow, wide = (partial(matrix.mv, x) for matrix in matrices)
    return Work(narrow, alternatives=[wide])


def cg(record: Record) -> Work:
    """Eight calls for each iteration. The scalars stay on the GPU, and nothing waits for it."""
    import torch

    matrices, b = grid(record)
    iterations = min(ITERATIONS, record["sizes"][0])

    def solve(matrix: Any) -> Any:
        x, residual, direction = torch.zeros_like(b), b.clone(), b.clone()
        square = residual.dot(residual)
        for _ in range(iterations):
            image = matrix.mv(direction)
            length = square / direction.dot(image)
            x.addcmul_(direction, length)
            residual.addcmul_(image, length, value=-1)
            square, before = residual.dot(residual), square
            torch.addcmul(residual, direction, square / before, out=direction)
        return x

    narrow, wide = (partial(solve, matrix) for matrix in matrices)
    return Work(narrow, units=iterations, alternatives=[wide])


PYTORCH: Rows = {"spmv": spmv, "cg": cg}
GRAPHED: Rows = {"cg": graphed(cg)}
NUMPY: Rows = {}
