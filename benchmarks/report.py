"""Benchmark figures as Markdown, in the form that docs/performance.md quotes."""

import os
import platform
import statistics
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

Samples = Mapping[tuple[str, str], Mapping[int, Mapping[str, Any]]]
"""The figures of each round, by workload and contestant."""


class Row(NamedTuple):
    workload: str
    figure: str
    label: str
    unit: str
    limit: float | None = None
    """The most floors that Rabbet may take."""
    share: Fraction | None = None
    """The most that Rabbet may take of the best peer's figure."""


ROWS = (
    Row("turn", "cpu_ms_per_call", "CPU a model call", "ms", 2.1),
    Row("long", "cpu_ms", "CPU for 200 steps", "ms", 1.5),
    Row("crowd", "cpu_s", "CPU", "s", 1.7),
    Row("crowd", "peak_rss_mib", "peak memory", "MiB", 1.4),
    Row("stream", "cpu_us_per_delta", "CPU a delta", "µs", 1.25),
    Row("start", "wall_ms", "time to the first answer", "ms", 1.4),
    Row("durable", "idempotent_loop_cpu_us_per_node", "CPU an idempotent node", "µs", 3),
    Row("durable", "loop_cpu_us_per_node", "CPU a node of the default kind", "µs", 3),
    Row("durable", "fan_out_wall_us_per_node", "time a node in a fan-out", "µs"),
    Row("durable-turn", "cpu_ms", "CPU a turn", "ms", share=Fraction(1, 5)),
    Row("workflow", "cpu_us_per_step", "CPU a step", "µs", share=Fraction(1, 3)),
)
DURABLE_WORKLOADS = ("durable", "durable-turn", "workflow")
IDLE_LIMIT = 2
"""The most that the waiting runs of `idle` may take, in percent of a core."""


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


def with_range(values: Sequence[float]) -> str:
    median = number(statistics.median(values))
    return f"{median} ({number(min(values))}–{number(max(values))})" if values[1:] else median


def against(values: Sequence[float], limit: float | Fraction | None) -> str:
    is_over = limit is not None and statistics.median(values) > limit
    return with_range(values) + ", over the limit" * is_over


def ratios(samples: Samples, row: Row, name: str, base: str) -> list[float]:
    """One for each round that has both figures. Pairing them cancels a drift in the machine."""
    own, bases = samples.get((row.workload, name), {}), samples[row.workload, base]
    return [
        figures[row.figure] / bases[round][row.figure]
        for round, figures in own.items()
        if row.figure in figures and row.figure in bases.get(round, ())
    ]


def in_floors(samples: Samples, rows: Iterable[Row]) -> str:
    """Each contestant's figures over the floor's."""
    rows = [row for row in rows if (row.workload, "floor") in samples]
    shown = {row.workload for row in rows}
    names = list(dict.fromkeys(n for load, n in samples if load in shown and n != "floor"))

    def cell(row: Row, name: str) -> str:
        if (row.workload, name) not in samples:
            return "–"
        if not (floors := ratios(samples, row, name, "floor")):
            return "failed"
        errors = sum(each.get("errors", 0) for each in samples[row.workload, name].values())
        text = against(floors, row.limit if name == "rabbet" else None)
        return f"{text}, {errors} errors" if errors else text

    def line(row: Row) -> list[str]:
        taken = samples[row.workload, "floor"].values()
        floors = [figures[row.figure] for figures in taken if row.figure in figures]
        floor = f"{with_range(floors)} {row.unit}" if floors else "failed"
        limit = f"{row.limit:g}" if row.limit else "–"
        return [f"`{row.workload}`: {row.label}", floor, limit, *(cell(row, n) for n in names)]

    return table(["Workload", "One floor", "Limit", *names], map(line, rows)) if rows else ""


def other_limits(samples: Samples) -> str:
    """The limits that are not in floors."""
    lines = []
    for row in (row for row in ROWS if row.share and (row.workload, "rabbet") in samples):
        peers = [n for load, n in samples if load == row.workload and n not in ("floor", "rabbet")]
        shares = {name: ratios(samples, row, "rabbet", name) for name in peers}
        label = f"`{row.workload}`: {row.label}, over the best peer's"
        if not all(shares.values()):
            lines.append([label, str(row.share), "failed"])
        elif shares:
            best = max(shares, key=lambda name: statistics.median(shares[name]))
            lines.append([f"{label} ({best})", str(row.share), against(shares[best], row.share)])
    if taken := samples.get(("idle", "rabbet")):
        used = [each["percent_of_a_core"] for each in taken.values() if "failure" not in each]
        figure = against(used, IDLE_LIMIT) if used else "failed"
        lines.append(["`idle`: percent of a core", str(IDLE_LIMIT), figure])
    return table(["Workload", "Limit", "rabbet"], lines) if lines else ""


def tables(samples: Samples) -> str:
    durable = [row for row in ROWS if row.workload in DURABLE_WORKLOADS]
    plain = [row for row in ROWS if row not in durable]
    parts = (in_floors(samples, plain), in_floors(samples, durable), other_limits(samples))
    return "\n\n".join(filter(None, parts))
