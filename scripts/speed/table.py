"""The figures as a Markdown table, which is also the form that they are kept in.

All the figures of a line come from one run, on the hardware that it names.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .work import Record

GRAPHS = "with CUDA graphs, ms"
DEVICE_COLUMNS = 3


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def number(cell: str) -> float | None:
    return None if cell in ("", "failed") else float(cell)


def ratio_cell(peer_ms: float | None, our_ms: float | None) -> str:
    return f"{peer_ms / our_ms:.2f}" if peer_ms and our_ms else ""


def device_cells(record: Record, peer_ms: float | None) -> list[str]:
    """Twinsor's time and rate, and its ratio to the peer's best form, which takes `peer_ms`."""
    ms = record["median_ms"]
    if ms is None:
        return ["failed", "", ""]
    if record["tflop_per_s"]:
        rate = f"{figure(record['tflop_per_s'])} TFLOP/s"
    elif record["gb_per_s"]:
        rate = f"{figure(record['gb_per_s'])} GB/s"
    else:
        rate = f"{figure(1e3 / ms)} {record['unit']}s/s"
    return [figure(ms), rate, ratio_cell(peer_ms, ms)]


@dataclass
class Line:
    """The cells of a row at one set of sizes."""

    row: str
    sizes: str
    hardware: str
    peer_ms: str = ""
    graphs_ms: str = ""
    # The time, the rate and the ratio on each device that has them.
    devices: dict[str, list[str]] = field(default_factory=dict)

    def ratio(self, device: str) -> float | None:
        return number(self.devices[device][-1]) if device in self.devices else None


@dataclass
class Table:
    # The library's name, and its version if it ran.
    peer: str
    devices: list[str]
    lines: dict[tuple[str, str], Line] = field(default_factory=dict)

    def add(self, line: Line) -> None:
        self.lines[line.row, line.sizes] = line

    def update(self, newer: Table) -> None:
        """Takes the lines that `newer` has, whole: only figures of one run can be compared."""
        if not self.peer.startswith(newer.peer):
            if any(line.peer_ms for key, line in self.lines.items() if key not in newer.lines):
                raise SystemExit(f"error: the other rows are against {self.peer}: run them too")
            self.peer = newer.peer
        self.devices = list(dict.fromkeys(self.devices + newer.devices))
        self.lines |= newer.lines

    def markdown(self) -> str:
        graphs = any(line.graphs_ms for line in self.lines.values())
        heading = ["row", "sizes", "hardware", f"{self.peer}, ms"] + [GRAPHS] * graphs
        for device in self.devices:
            heading += [f"{device}, ms", "rate", "ratio"]
        rows = [heading, ["---"] * 3 + ["---:"] * (len(heading) - 3)]
        for line in self.lines.values():
            cells = [line.row, line.sizes, line.hardware, line.peer_ms] + [line.graphs_ms] * graphs
            for device in self.devices:
                cells += line.devices.get(device, [""] * DEVICE_COLUMNS)
            rows.append(cells)
        return "".join(f"| {' | '.join(cells)} |\n" for cells in rows)

    @staticmethod
    def parse(text: str) -> Table:
        """The table in `text`, as `markdown` wrote it."""
        marked = [line.strip() for line in text.splitlines() if line.startswith("|")]
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in marked]
        if not rows or rows[0][:3] != ["row", "sizes", "hardware"]:
            raise SystemExit("error: found no table that starts with row, sizes and hardware")
        heading = rows[0]
        first = 5 if GRAPHS in heading else 4
        starts = range(first, len(heading), DEVICE_COLUMNS)
        devices = {heading[start].removesuffix(", ms"): start for start in starts}
        table = Table(heading[3].removesuffix(", ms"), list(devices))
        for cells in rows[2:]:
            if len(cells) != len(heading):
                raise SystemExit(f"error: this line does not fit the heading: {' | '.join(cells)}")
            line = Line(cells[0], cells[1], cells[2], cells[3], cells[4] if first == 5 else "")
            line.devices = {
                device: cells[start : start + DEVICE_COLUMNS]
                for device, start in devices.items()
                if cells[start]
            }
            table.add(line)
        return table
