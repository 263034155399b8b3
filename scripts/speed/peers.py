"""The libraries that run the same rows. Each is imported only when it is needed."""

from typing import Protocol

from . import fft, linalg, llama, networks, ops, sparse, training
from .timing import median_ms
from .work import Record, Rows, Work

FAMILIES = [networks, training, llama, fft, linalg, sparse]


class Peer(Protocol):
    name: str

    def prepare(self, record: Record, graphed: bool) -> Work | None:
        """The row on new inputs, eager or as CUDA graphs. None if the library has no such row."""

    def synchronize(self) -> None:
        """Waits for the calls so far."""


class PyTorch:
    """PyTorch on CUDA, with TF32 off but in the row of that name."""

    def __init__(self) -> None:
        import torch

        if not torch.cuda.is_available():
            raise SystemExit("error: PyTorch finds no CUDA device to compare a GPU with")
        torch.backends.cudnn.allow_tf32 = False
        torch.manual_seed(0)
        self.name = f"PyTorch {torch.__version__}"
        self.torch = torch
        self.rows: Rows = {name: row for it in FAMILIES for name, row in it.PYTORCH.items()}
        self.graphed = networks.GRAPHED | training.GRAPHED | llama.GRAPHED | sparse.GRAPHED

    def synchronize(self) -> None:
        self.torch.cuda.synchronize()

    def prepare(self, record: Record, graphed: bool) -> Work | None:
        name = record["row"]
        if graphed and name not in self.graphed:
            return None
        self.torch.cuda.empty_cache()
        self.torch.backends.cudnn.benchmark = False
        self.torch.backends.cuda.matmul.allow_tf32 = name.endswith("tf32")
        return (self.graphed if graphed else self.rows).get(name, ops.pytorch)(record)


class NumPy:
    def __init__(self) -> None:
        import numpy as np

        self.name = f"NumPy {np.__version__}"
        self.rows: Rows = {name: row for it in FAMILIES for name, row in it.NUMPY.items()}

    def synchronize(self) -> None:
        """NumPy's calls return when they are done."""

    def prepare(self, record: Record, graphed: bool) -> Work | None:
        return None if graphed else self.rows.get(record["row"], ops.numpy)(record)


def time_row(peer: Peer, record: Record, graphed: bool) -> float | None:
    """Milliseconds for each unit of the row, by the peer's fastest way."""
    work = peer.prepare(record, graphed)
    if work is None:
        return None
    calls = [work.call, *work.alternatives]
    return min(median_ms(call, peer.synchronize) for call in calls) / work.units
