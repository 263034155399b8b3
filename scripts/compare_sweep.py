#!/usr/bin/env python3
"""Compares `twinsor bench --sweep` with PyTorch on CUDA, or with NumPy where the device is a CPU.

Prints a Markdown table, with the worst rows of the first device at the top, and the geometric mean
of each device's ratios. A ratio above 1 means that Twinsor is faster.

    scripts/compare_sweep.py target/release/twinsor --device opencl --device wgpu
"""

import argparse
import math
import statistics
import sys
from collections.abc import Callable

from speed.command import describe, run_json
from speed.peers import NumPy, Peer, PyTorch
from speed.table import figure, ratio_cell
from speed.timing import QUICK, median_ms
from speed.work import Call, Record


def open_peer(on_cpu: bool) -> tuple[Peer, Callable[[Record], Call | None]]:
    if on_cpu:
        from speed import sweep_numpy

        return NumPy(), sweep_numpy.prepare
    from speed import sweep_pytorch

    peer = PyTorch()
    peer.torch.backends.cudnn.benchmark = True
    return peer, sweep_pytorch.prepare


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", help="a release build of the twinsor command")
    parser.add_argument("--device", action="append", help="may be repeated (default: opencl)")
    parser.add_argument("--filter", help="as for `twinsor bench`")
    parser.add_argument("--timeout", type=float, default=3600, help="seconds for each device")
    arguments = parser.parse_args()
    devices, failures = arguments.device or ["opencl"], []
    command = [arguments.binary, "bench", "--sweep", "--json"]
    command += ["--filter", arguments.filter] if arguments.filter else []

    rows: dict[str, Record] = {}
    ours: dict[str, dict[str, float]] = {device: {} for device in devices}
    for device in devices:
        records = run_json([*command, "--device", device], arguments.timeout)
        failures += [] if records else [f"no rows from {device}"]
        for record in records or []:
            rows[record["row"]] = record
            if record["error"]:
                failures.append(f"{record['row']} on {device}: {record['error']}")
            else:
                ours[device][record["row"]] = record["median_ms"]

    described = describe(arguments.binary, devices[0])
    peer, prepare = open_peer(described["kind"] == "CPU")
    theirs: dict[str, float] = {}
    for name, record in rows.items():
        try:
            if call := prepare(record):
                theirs[name] = median_ms(call, peer.synchronize, QUICK)
        except Exception as error:  # Whatever goes wrong costs only this figure.
            failures.append(f"{name} in {peer.name}: {type(error).__name__}: {error}")

    columns = " | ".join(f"{device}, ms | ratio" for device in devices)
    print(f"| row on {described['name']} | {peer.name}, ms | {columns} |")
    print("| --- |" + " ---: |" * (1 + 2 * len(devices)))
    for name in sorted(theirs, key=lambda it: theirs[it] / ours[devices[0]].get(it, math.inf)):
        times = [ours[device].get(name) for device in devices]
        cells = [f"{figure(ms)} | {ratio_cell(theirs[name], ms)}" for ms in times]
        print(f"| {name} | {figure(theirs[name])} | {' | '.join(cells)} |")
    for device, own in ours.items():
        if ratios := [theirs[name] / ms for name, ms in own.items() if name in theirs]:
            mean = statistics.geometric_mean(ratios)
            print(f"\n{device}: the geometric mean of {len(ratios)} ratios is {mean:.2f}")
    for failure in failures:
        print(failure, file=sys.stderr)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
