"""CUDA graphs, which take PyTorch's host code out of a row."""

from collections.abc import Callable

from .work import Call, Record, Work

WARM_UP_CALLS = 3


def captured(call: Call) -> Call:
    """The call as one CUDA graph. What it reads must stay where it is."""
    import torch

    # Libraries set themselves up in their first calls, which a graph cannot hold.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_CALLS):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()

    # The graph knows only addresses, so the call is kept, and with it the network and its input.
    def replay(_keep: Call = call) -> None:
        graph.replay()

    return replay


def graphed(row: Callable[[Record], Work]) -> Callable[[Record], Work]:
    def prepare(record: Record) -> Work:
        eager = row(record)
        return Work(captured(eager.call), eager.units, list(map(captured, eager.alternatives)))

    return prepare
