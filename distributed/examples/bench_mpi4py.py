"""Times mpi4py's all-reduce on host memory, as `bench.rs` times Twinsor's on a device's.

mpirun -n 2 --bind-to none python3 distributed/examples/bench_mpi4py.py
"""

import argparse
import statistics
import time

import numpy as np
from mpi4py import MPI  # type: ignore[import-not-found, unused-ignore]

WARM_UP = 2


def median_ms(mib: int, runs: int) -> float:
    """The slowest rank's time for one sum of so many MiB of f32."""
    world = MPI.COMM_WORLD
    own = np.full((mib << 20) // 4, world.rank + 1, np.float32)
    total = np.empty_like(own)
    times: list[float] = []
    for _ in range(WARM_UP + runs):
        world.Barrier()
        began = time.perf_counter()
        world.Allreduce(own, total, MPI.SUM)
        times.append(world.allreduce((time.perf_counter() - began) * 1e3, MPI.MAX))
    if not (total == world.size * (world.size + 1) // 2).all():
        raise SystemExit("the all-reduce gave a wrong sum")
    return statistics.median(times[WARM_UP:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, nargs="+", default=[1, 16, 256], help="the sizes")
    parser.add_argument("--runs", type=int, default=7, help="how many runs are timed")
    arguments = parser.parse_args()
    if min(arguments.runs, *arguments.mib) < 1:
        parser.error("sizes and runs start at 1")
    for mib in arguments.mib:
        ms = median_ms(mib, arguments.runs)
        if MPI.COMM_WORLD.rank == 0:
            print(
                f"mpi4py's all-reduce of {mib} MiB: {ms:.2f} ms, {(mib << 20) / ms / 1e6:.2f} GB/s"
            )


if __name__ == "__main__":
    main()
