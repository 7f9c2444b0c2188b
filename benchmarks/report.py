"""Benchmark figures as Markdown, in the form that docs/performance.md quotes."""

import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

Medians = Mapping[tuple[str, str], Mapping[str, float]]
"""By workload and contestant."""


class Row(NamedTuple):
    workload: str
    figure: str
    label: str
    unit: str
    limit: float
    """The most floors that Rabbet may take."""


ROWS = (
    Row("turn", "cpu_ms_per_call", "CPU a model call", "ms", 2),
    Row("long", "cpu_ms", "CPU for 200 steps", "ms", 2),
    Row("crowd", "cpu_s", "CPU", "s", 2),
    Row("crowd", "peak_rss_mib", "peak memory", "MiB", 1.8),
    Row("stream", "cpu_us_per_delta", "CPU a delta", "µs", 2),
    Row("start", "wall_ms", "time to the first answer", "ms", 2),
    Row("durable", "loop_cpu_us_per_node", "CPU a node in a loop", "µs", 4),
    Row("durable", "fan_out_wall_us_per_node", "time a node in a fan-out", "µs", 1.5),
)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def number(value: float) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 3 if 0 < value < 0.1 else 2
    return f"{value:,.{decimals}f}"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(names, platform.machine())
    python = platform.python_version()
    return f"{os.cpu_count()} cores of {processor}, {platform.system()}, Python {python}"


def in_floors(medians: Medians) -> str:
    """Each contestant's medians over the floor's."""
    names = [name for name in dict.fromkeys(name for _, name in medians) if name != "floor"]

    def cell(row: Row, name: str, floor: float) -> str:
        if (figures := medians.get((row.workload, name))) is None:
            return "–"
        if row.figure not in figures:
            return "failed"
        floors = figures[row.figure] / floor
        errors = f", {figures['errors']:g} errors" if figures.get("errors") else ""
        over = ", over the limit" if name == "rabbet" and floors > row.limit else ""
        return f"{number(floors)}{errors}{over}"

    return table(
        ["Workload", "One floor", "Limit", *names],
        (
            [
                f"`{row.workload}`: {row.label}",
                f"{number(floor)} {row.unit}",
                f"{row.limit:g}",
                *(cell(row, name, floor) for name in names),
            ]
            for row in ROWS
            if (floor := medians.get((row.workload, "floor"), {}).get(row.figure))
        ),
    )
