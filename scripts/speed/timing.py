"""The method of timing, step for step that of cli/src/bench/timing.rs."""

import time
from collections.abc import Callable
from typing import NamedTuple

from .work import Call

MOST_BATCHES = 11
FEWEST_BATCHES = 3
CLOCK_RISE = 1.0
last_timed = time.perf_counter()


class Method(NamedTuple):
    """In seconds."""

    warm_up: float
    shortest_batch: float
    patience: float


THOROUGH = Method(0.6, 0.015, 1.0)
QUICK = Method(0.06, 0.004, 0.15)


def median_ms(call: Call, synchronize: Callable[[], None], method: Method = THOROUGH) -> float:
    """Milliseconds per call, in the median batch."""
    global last_timed

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        synchronize()
        return time.perf_counter() - start

    synchronize()
    batch(1)
    calls = 1
    while batch(calls) < method.shortest_batch:
        calls *= 2
    warming = time.perf_counter()
    warm_up = max(min(warming - last_timed, CLOCK_RISE), method.warm_up)
    while time.perf_counter() - warming < warm_up:
        batch(calls)
    start = time.perf_counter()
    batches: list[float] = []
    while len(batches) < FEWEST_BATCHES or (
        len(batches) < MOST_BATCHES and time.perf_counter() - start < method.patience
    ):
        batches.append(batch(calls))
    last_timed = time.perf_counter()
    return sorted(batches)[len(batches) // 2] / calls * 1e3
