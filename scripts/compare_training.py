#!/usr/bin/env python3
"""Times the training steps of `twinsor bench` beside eager PyTorch and torch.compile, with the peak
memory of each. Needs a CUDA device.

    scripts/compare_training.py target/release/twinsor --device opencl
"""

import argparse

from speed import training
from speed.command import run_json
from speed.peers import PyTorch
from speed.timing import median_ms
from speed.work import Record


def cell(ms: float, peak_bytes: int) -> str:
    return f"{ms:.3g} ms, {peak_bytes / 2**20:.0f} MiB"


def peer_cell(peer: PyTorch, record: Record, compiled: bool) -> str:
    peer.torch.cuda.empty_cache()
    step = training.steps(record, compiled=compiled).call
    step()
    peer.torch.cuda.reset_peak_memory_stats()
    return cell(median_ms(step, peer.synchronize), peer.torch.cuda.max_memory_allocated())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="a release build of the twinsor command")
    parser.add_argument("--device", default="opencl")
    parser.add_argument("--filter", default="train-gpt2", help="as for `twinsor bench`")
    arguments = parser.parse_args()
    flags = ["--json", "--filter", arguments.filter, "--device", arguments.device]
    records = run_json([arguments.binary, "bench", *flags], 600)
    if records is None:
        raise SystemExit("error: the benchmark gave no rows")
    peer = PyTorch()
    print(f"| row | {arguments.device} | {peer.name} | torch.compile |\n| --- | --- | --- | --- |")
    for record in (record for record in records if record["row"] in training.TASKS):
        ours = record["error"] or cell(record["median_ms"], record["peak_bytes"])
        peers = (peer_cell(peer, record, compiled) for compiled in (False, True))
        print(f"| {record['row']} | {ours} | {' | '.join(peers)} |", flush=True)


if __name__ == "__main__":
    main()
