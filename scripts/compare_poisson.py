#!/usr/bin/env python3
"""Times the solve of `twinsor bench --filter poisson` in CuPy on the GPU, or in PyAMG on the host.

scripts/compare_poisson.py cupy --side 2048
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

TOLERANCE = 1e-8


def timed(name: str, call: Callable[[], Any]) -> Any:
    start = time.perf_counter()
    result = call()
    print(f"{name}: {(time.perf_counter() - start) * 1e3:.0f} ms", flush=True)
    return result


def in_cupy(matrix: Any, b: Any) -> Any:
    import cupy
    from cupyx.scipy.sparse import csr_matrix, linalg

    matrix, b = csr_matrix(matrix), cupy.asarray(b)
    linalg.cg(matrix, b, maxiter=100)
    return timed("CuPy's CG", lambda: linalg.cg(matrix, b, rtol=TOLERANCE)[0].get())


def in_pyamg(matrix: Any, b: Any) -> Any:
    import pyamg

    levels = timed("PyAMG's set-up", lambda: pyamg.smoothed_aggregation_solver(matrix))
    return timed("PyAMG's CG", lambda: levels.solve(b, tol=TOLERANCE, accel="cg"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["cupy", "pyamg"])
    parser.add_argument("--side", type=int, default=2048)
    arguments = parser.parse_args()
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], [arguments.side] * 2)
    matrix = scipy.sparse.kronsum(line, line, "csr")
    b = np.random.default_rng(0).standard_normal(matrix.shape[0])
    x = (in_cupy if arguments.peer == "cupy" else in_pyamg)(matrix, b)
    print(f"residual: {np.linalg.norm(b - matrix @ x) / np.linalg.norm(b):.1e}")


if __name__ == "__main__":
    main()
