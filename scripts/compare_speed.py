#!/usr/bin/env python3
"""Compares `twinsor bench` with PyTorch on CUDA, or with NumPy where the device is a CPU.

The peer runs the rows that the binary reports, at the same sizes and by the same method as
cli/src/bench/timing.rs. Prints a Markdown table. A ratio is to the peer's best form in that run,
eager or graphed, and above 1 means that Twinsor is faster.

    scripts/compare_speed.py target/release/twinsor --device opencl --device wgpu
"""

import argparse
import sys
from pathlib import Path

from speed.command import describe, run_json
from speed.page import write_into
from speed.peers import NumPy, Peer, PyTorch, time_row
from speed.table import Line, Table, device_cells, figure
from speed.work import Record

# A row's name and its sizes.
Key = tuple[str, str]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("binary", nargs="?", help="a release build of the twinsor command")
    source.add_argument("--table", type=Path, help="time nothing, and take what a run has printed")
    parser.add_argument("--device", action="append", help="may be repeated (default: opencl)")
    parser.add_argument("--filter", help="as for `twinsor bench`")
    parser.add_argument("--size", help="as for `twinsor bench`")
    parser.add_argument("--only", choices=["twinsor", "peer"], help="time one side alone")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each device")
    parser.add_argument(
        "--write",
        type=Path,
        metavar="PAGE",
        help="put these rows into the table of this page, such as docs/performance.md",
    )
    arguments = parser.parse_args()
    if arguments.only and arguments.write:
        parser.error("a page takes only ratios, and those need both sides in one run")
    return arguments


def run_twinsor(
    arguments: argparse.Namespace, devices: list[str], failures: list[str]
) -> dict[Key, dict[str, Record]]:
    """Each row's record on each device."""
    command = [arguments.binary, "bench", "--json"]
    command += ["--filter", arguments.filter] if arguments.filter else []
    command += ["--size", arguments.size] if arguments.size else []
    command += ["--list"] if arguments.only == "peer" else []
    rows: dict[Key, dict[str, Record]] = {}
    for device in devices:
        records = run_json([*command, "--device", device], arguments.timeout)
        if records is None:
            failures.append(f"no rows from {device}")
        for record in records or []:
            key = (record["row"], "x".join(map(str, record["sizes"])))
            rows.setdefault(key, {})[device] = record
            if record["error"]:
                failures.append(f"{record['row']} on {device}: {record['error']}")
    return rows


def run_peer(
    peer: Peer, rows: dict[Key, dict[str, Record]], graphed: bool, failures: list[str]
) -> dict[Key, float | None]:
    """The peer's time for each row that it has."""
    times = {}
    for key, records in rows.items():
        try:
            times[key] = time_row(peer, next(iter(records.values())), graphed)
        except Exception as error:  # Whatever goes wrong costs only this figure.
            way = " with CUDA graphs" if graphed else ""
            failures.append(f"{key[0]} in {peer.name}{way}: {type(error).__name__}: {error}")
    return times


def measure(arguments: argparse.Namespace, failures: list[str]) -> Table:
    devices: list[str] = arguments.device or ["opencl"]
    described = [describe(arguments.binary, device) for device in devices]
    on_cpu = {device["kind"] == "CPU" for device in described}
    if len(on_cpu) > 1:
        raise SystemExit("error: CPUs and GPUs have different peers: compare them in separate runs")
    hardware = " and ".join(dict.fromkeys(device["name"] for device in described))
    library = NumPy if on_cpu == {True} else PyTorch
    table = Table(library.__name__, [] if arguments.only == "peer" else devices)

    rows = run_twinsor(arguments, devices, failures)
    eager: dict[Key, float | None] = {}
    graphs: dict[Key, float | None] = {}
    if arguments.only != "twinsor":
        # The peer starts only now, so that its threads and memory are not in Twinsor's way.
        peer = library()
        table.peer = peer.name
        eager = run_peer(peer, rows, False, failures)
        # These come last, since a capture that fails can leave CUDA unusable.
        graphs = run_peer(peer, rows, True, failures)

    for key, records in rows.items():
        line = Line(*key, hardware, figure(eager.get(key)), figure(graphs.get(key)))
        best = min(filter(None, [eager.get(key), graphs.get(key)]), default=None)
        for device in table.devices:
            record = records.get(device, {"median_ms": None})
            line.devices[device] = device_cells(record, best)
        table.add(line)
    return table


def main() -> int:
    arguments = parse_arguments()
    failures: list[str] = []
    if arguments.table:
        table = Table.parse(arguments.table.read_text("utf-8"))
    else:
        table = measure(arguments, failures)
    print(table.markdown(), end="", flush=True)
    for failure in failures:
        print(failure, file=sys.stderr)
    if arguments.write:
        write_into(arguments.write, table)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
