#!/usr/bin/env python3
"""Compares two release builds of the `twinsor` command, to find rows that a change has slowed.

The builds take turns, so that both meet the same load and the same clocks. Prints each
row's median time in both, and exits with 1 if the new build is too much slower on any.

    scripts/compare_builds.py old/twinsor target/release/twinsor --device opencl
"""

import argparse
import statistics
import sys

from speed.command import run_json
from speed.table import figure


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("--device", default="opencl")
    parser.add_argument("--filter", help="as for `twinsor bench`")
    parser.add_argument("--repeats", type=int, default=5, help="turns of each build")
    parser.add_argument("--limit", type=float, default=1.05, help="the largest new time over old")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each turn")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    options = ["bench", "--json", "--device", arguments.device]
    options += ["--filter", arguments.filter] if arguments.filter else []
    builds = [arguments.old, arguments.new]
    times: dict[str, tuple[list[float], list[float]]] = {}
    for turn in range(arguments.repeats):
        # Neither build always goes first.
        for side in (turn % 2, 1 - turn % 2):
            records = run_json([builds[side], *options], arguments.timeout)
            if not records or any(record["error"] for record in records):
                raise SystemExit(f"error: {builds[side]} failed a row")
            for record in records:
                times.setdefault(record["row"], ([], []))[side].append(record["median_ms"])

    print("| row | old, ms | range | new, ms | range | new / old |")
    print("| --- |" + " ---: |" * 5)
    slowed = []
    for row, sides in times.items():
        if not all(sides):
            continue
        old, new = map(statistics.median, sides)
        ranges = [f"{figure(min(side))} to {figure(max(side))}" for side in sides]
        cells = [row, figure(old), ranges[0], figure(new), ranges[1], f"{new / old:.3f}"]
        print(f"| {' | '.join(cells)} |")
        slowed += [row] if new > old * arguments.limit else []
    if slowed:
        print(f"slower: {', '.join(slowed)}", file=sys.stderr)
    return int(bool(slowed))


if __name__ == "__main__":
    sys.exit(main())
