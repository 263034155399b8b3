#!/usr/bin/env python3
"""Compares `twinsor bench` with PyTorch on CUDA, or with NumPy where the device is a CPU.

The peer runs the rows that the binary reports, at the same shapes and by the same method as
cli/src/bench/timing.rs. Prints a Markdown table; a ratio above 1 means that Twinsor is faster.

    scripts/compare_speed.py target/release/twinsor --device opencl --device wgpu
"""

from __future__ import annotations

import argparse
import html
import itertools
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

WARM_UP = 0.6
SHORTEST_BATCH = 0.015
MOST_BATCHES = 11
FEWEST_BATCHES = 3
PATIENCE = 1.0

Record = dict[str, Any]
Call = Callable[[], object]


class Peer(Protocol):
    """A library that runs the same rows."""

    name: str

    def prepare(self, record: Record) -> Call | None:
        """The row as a call on new random inputs, or None if the library has no such op."""

    def synchronize(self) -> None:
        """Waits for the calls so far."""


def find_op(ops: dict[str, Callable[..., object]], row: str) -> Callable[..., object] | None:
    """The op of a row's own name, or else of its family: `matmul` for `matmul-f32-odd`."""
    return ops.get(row) or ops.get(row.split("-")[0])


class PyTorch:
    """Eager PyTorch on CUDA, with TF32 off but in the row of that name."""

    def __init__(self) -> None:
        import torch

        if not torch.cuda.is_available():
            raise SystemExit("error: PyTorch finds no CUDA device to compare a GPU with")
        torch.backends.cudnn.allow_tf32 = False
        torch.manual_seed(0)
        self.name = f"PyTorch {torch.__version__}"
        self.cuda = torch.cuda

    def synchronize(self) -> None:
        self.cuda.synchronize()

    def prepare(self, record: Record) -> Call | None:
        import torch
        from torch.nn import functional

        ops: dict[str, Callable[..., object]] = {
            "matmul": torch.matmul,
            "matvec": torch.matmul,
            "matvec-transposed": lambda x, w: x @ w.T,
            "add": torch.add,
            "tiny-add": torch.add,
            "sum": torch.sum,
            "sum-axis0": lambda x: x.sum(0),
            "chain": lambda x, y, row: torch.tanh(x * y + row) * 0.5 + x,
            "argmax": lambda x: x.argmax(-1),
            "layernorm": lambda x, w, b: functional.layer_norm(x, w.shape, w, b, 1e-5),
            "softmax": lambda x: x.softmax(-1),
            "cumsum": lambda x: x.cumsum(-1),
            "transpose": lambda x: x.T.contiguous(),
            "sort": lambda x: x.sort(stable=True),
            "conv": lambda x, w: functional.conv2d(x, w, padding=w.shape[-1] // 2),
            "attention": lambda q, k, v: functional.scaled_dot_product_attention(
                q, k, v, is_causal=True
            ),
            "upload": lambda x: x.cuda(),
            "download": lambda x: x.cpu(),
        }
        op = find_op(ops, record["row"])
        if op is None:
            return None
        torch.cuda.empty_cache()
        torch.backends.cuda.matmul.allow_tf32 = record["row"].endswith("tf32")
        dtype = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
        inputs = [
            torch.randn(shape, dtype=dtype[record["dtype"]], device="cuda")
            for shape in record["inputs"]
        ]
        if record["row"] == "upload":
            inputs = [tensor.cpu() for tensor in inputs]
        return lambda: op(*inputs)


class NumPy:
    """NumPy, for the f32 rows that it has ops for."""

    def __init__(self) -> None:
        import numpy as np

        self.name = f"NumPy {np.__version__}"

    def synchronize(self) -> None:
        """NumPy's calls return when they are done."""

    def prepare(self, record: Record) -> Call | None:
        import numpy as np

        def layernorm(x: Any, weight: Any, bias: Any) -> Any:
            centred = x - x.mean(-1, keepdims=True)
            variance = np.square(centred).mean(-1, keepdims=True)
            return centred / np.sqrt(variance + 1e-5) * weight + bias

        def softmax(x: Any) -> Any:
            powers = np.exp(x - x.max(-1, keepdims=True))
            return powers / powers.sum(-1, keepdims=True)

        def sort(x: Any) -> Any:
            order = x.argsort(kind="stable")
            return x[order], order

        ops: dict[str, Callable[..., object]] = {
            "matmul": np.matmul,
            "matvec": np.matmul,
            "matvec-transposed": lambda x, w: x @ w.T,
            "add": np.add,
            "tiny-add": np.add,
            "sum": np.sum,
            "sum-axis0": lambda x: x.sum(0),
            "chain": lambda x, y, row: np.tanh(x * y + row) * 0.5 + x,
            "argmax": lambda x: x.argmax(-1),
            "layernorm": layernorm,
            "softmax": softmax,
            "cumsum": lambda x: x.cumsum(-1),
            "transpose": lambda x: np.ascontiguousarray(x.T),
            "sort": sort,
            "upload": np.copy,
            "download": np.copy,
        }
        op = find_op(ops, record["row"])
        if op is None or record["dtype"] != "f32":
            return None
        generator = np.random.default_rng(0)
        inputs = [generator.standard_normal(shape, np.float32) for shape in record["inputs"]]
        return lambda: op(*inputs)


def median_ms(call: Call, synchronize: Callable[[], None]) -> float:
    """Milliseconds per call, in the median batch."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        synchronize()
        return time.perf_counter() - start

    synchronize()
    batch(1)
    calls = 1
    while batch(calls) < SHORTEST_BATCH:
        calls *= 2
    warming = time.perf_counter()
    while time.perf_counter() - warming < WARM_UP:
        batch(calls)
    start = time.perf_counter()
    batches: list[float] = []
    while len(batches) < FEWEST_BATCHES or (
        len(batches) < MOST_BATCHES and time.perf_counter() - start < PATIENCE
    ):
        batches.append(batch(calls))
    return sorted(batches)[len(batches) // 2] / calls * 1e3


@dataclass
class Line:
    """A row at one set of sizes: the peer's time, and Twinsor's record on each device."""

    row: str
    sizes: str
    records: dict[str, Record] = field(default_factory=dict)
    peer_ms: float | None = None

    def ratio(self, device: str) -> float | None:
        ours = self.records.get(device, {}).get("median_ms")
        return self.peer_ms / ours if ours and self.peer_ms else None


def run_json(command: list[str], timeout: float) -> Any:
    """What the command prints, even if it then fails. None if it crashes or hangs."""
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, timeout=timeout, check=False)
        return json.loads(done.stdout)
    except (subprocess.TimeoutExpired, json.JSONDecodeError):
        print(f"no result from `{' '.join(command)}`", file=sys.stderr)
        return None


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def rate(record: Record) -> str:
    if record.get("tflop_per_s"):
        return f"{figure(record['tflop_per_s'])} TFLOP/s"
    return f"{figure(record['gb_per_s'])} GB/s" if record.get("gb_per_s") else ""


def table(lines: list[Line], devices: list[str], peer: Peer) -> str:
    heading = ["row", "sizes", f"{peer.name}, ms"]
    for device in devices:
        heading += [f"{device}, ms", "rate", "ratio"]
    rows = [heading, ["---", "---"] + ["---:"] * (len(heading) - 2)]
    for line in lines:
        cells = [line.row, line.sizes, figure(line.peer_ms)]
        for device in devices:
            record, ratio = line.records.get(device, {}), line.ratio(device)
            ours = figure(record.get("median_ms")) or "failed"
            cells += [ours, rate(record), f"{ratio:.2f}" if ratio else ""]
        rows.append(cells)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in rows)


def chart(lines: list[Line], devices: list[str], peer: Peer, title: str) -> str:
    """An SVG bar chart of the ratios. Its scale is logarithmic, and bars start at 1."""
    lines = [line for line in lines if any(line.ratio(device) for device in devices)]
    colours = ["#1f6fb2", "#e08a1e", "#3a9a5b", "#8a5cc2"]
    bar, top, middle, octave = 11, 70, 450, 55
    pitch = bar * len(devices) + 9
    bottom = top + pitch * len(lines)

    def x_of(ratio: float) -> float:
        return round(middle + octave * max(-4.5, min(4.5, math.log2(ratio))), 1)

    def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
        place = f'x="{x}" y="{y}" text-anchor="{anchor}" font-size="{size}"'
        return f"<text {place}>{html.escape(words)}</text>"

    def box(x: float, y: float, width: float, height: float, fill: str) -> str:
        return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{fill}"/>'

    parts = [box(0, 0, 760, bottom + 30, "white")]
    parts.append(text(20, 24, f"Speed as a multiple of {peer.name}: {title}", size=14))
    for tick in (2.0**power for power in range(-4, 5)):
        parts.append(box(x_of(tick), top - 6, 1, bottom - top + 6, "#444" if tick == 1 else "#ddd"))
        parts.append(text(x_of(tick), bottom + 16, f"{tick:g}", "middle"))
    for index, line in enumerate(lines):
        parts.append(text(150, top + pitch * (index + 0.5), line.row, "end"))
    for place, (device, colour) in enumerate(zip(devices, itertools.cycle(colours))):
        parts += [box(20 + 130 * place, 38, bar, bar, colour), text(36 + 130 * place, 48, device)]
        for index, line in enumerate(lines):
            if ratio := line.ratio(device):
                x, y = x_of(ratio), top + pitch * index + bar * place
                parts.append(box(min(x, middle), y, abs(x - middle), bar - 1, colour))
                side, anchor = (4, "start") if ratio >= 1 else (-4, "end")
                parts.append(text(x + side, y + bar - 2, f"{ratio:.2f}", anchor, size=10))
    size = f'viewBox="0 0 760 {bottom + 30}" font-family="sans-serif"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def write_into(page: Path, name: str, markdown: str, picture: str) -> None:
    """Replaces the block of `page` that is marked `name`, or adds one. The rest stays as it is."""
    opening, closing = f"<!-- {name} -->\n", f"<!-- end of {name} -->\n"
    before, _, rest = (page.read_text("utf-8") if page.exists() else "").partition(opening)
    after = rest.split(closing, 1)[-1]
    block = f"![The ratios of the table below]({name}.svg)\n\n{markdown}\n"
    page.parent.mkdir(parents=True, exist_ok=True)
    page.with_name(f"{name}.svg").write_text(picture, "utf-8")
    page.write_text(before + opening + block + closing + after, "utf-8")


def describe(binary: str, spec: str) -> Record:
    """What `twinsor devices` says of the device that `spec` opens."""
    command = [binary, "devices", "--json"]
    environment = os.environ | {"TWINSOR_DEVICE": spec}
    done = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=False)
    if done.returncode != 0:
        raise SystemExit(f"error: cannot open the device `{spec}`")
    report = json.loads(done.stdout)
    devices = (device for platform in report["platforms"] for device in platform["devices"])
    return dict(next(device for device in devices if device["spec"] == report["best"]))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", help="a release build of the twinsor command")
    parser.add_argument("--device", action="append", help="may be repeated (default: opencl)")
    parser.add_argument("--filter", help="as for `twinsor bench`")
    parser.add_argument("--size", help="as for `twinsor bench`")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each device")
    parser.add_argument(
        "--write",
        type=Path,
        metavar="PAGE",
        help="put the table into this page, such as docs/performance.md, and a chart beside it",
    )
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    devices: list[str] = arguments.device or ["opencl"]
    hardware = [describe(arguments.binary, device) for device in devices]
    on_cpu = {device["kind"] == "CPU" for device in hardware}
    if len(on_cpu) > 1:
        raise SystemExit("error: CPUs and GPUs have different peers: compare them in separate runs")

    command = [arguments.binary, "bench", "--json"]
    command += ["--filter", arguments.filter] if arguments.filter else []
    command += ["--size", arguments.size] if arguments.size else []
    lines: dict[tuple[str, str], Line] = {}
    failed = False
    for device in devices:
        records = run_json([*command, "--device", device], arguments.timeout)
        failed |= records is None
        for record in records or []:
            key = (record["row"], "x".join(map(str, record["sizes"])))
            lines.setdefault(key, Line(*key)).records[device] = record
            if record["error"]:
                failed = True
                print(f"{record['row']} on {device}: {record['error']}", file=sys.stderr)

    # The peer starts only now, so that its threads and memory are not in Twinsor's way.
    peer: Peer = NumPy() if on_cpu == {True} else PyTorch()
    for line in lines.values():
        try:
            if call := peer.prepare(next(iter(line.records.values()))):
                line.peer_ms = median_ms(call, peer.synchronize)
        except (RuntimeError, MemoryError, ValueError) as error:
            failed = True
            print(f"{line.row} in {peer.name}: {error}", file=sys.stderr)

    markdown = table(list(lines.values()), devices, peer)
    print(markdown, end="")
    if arguments.write:
        picture = chart(list(lines.values()), devices, peer, hardware[0]["name"])
        name = "speed-cpu" if on_cpu == {True} else "speed-gpu"
        write_into(arguments.write, name, markdown, picture)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
