"""Writes the cases that tests/pytorch runs: one file for each module beside this one."""

import argparse
import importlib
import json
import random
from collections import Counter
from pathlib import Path

import torch

MODULES = [
    *("advanced", "cells", "detection", "dtypes", "filters", "fourier", "general", "layers"),
    *("linalg", "numerics"),
]
FOLDER = Path(__file__).resolve().parents[2] / "tests/pytorch/cases"


def write(module: str, folder: Path, seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    counts: Counter[str] = Counter()
    lines = []
    for case in importlib.import_module(module).cases():
        counts[case.op] += 1
        record = case.record(f"{module}-{case.op}-{counts[case.op]}")
        lines.append(json.dumps(record, separators=(",", ":"), allow_nan=False) + "\n")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{module}.jsonl").write_text("".join(lines))
    print(f"{module}: {len(lines)} cases")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=MODULES, help="default: %(default)s")
    parser.add_argument("--out", type=Path, default=FOLDER, help="the folder to write to")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for module in options.modules:
        write(module, options.out, options.seed)


if __name__ == "__main__":
    main()
