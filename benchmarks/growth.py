"""Measures whether Rabbet's time and memory grow in step with the work.

Every workload runs at its usual size and at ten times that, each in a fresh process. It also
gives the cost of `record()`, and the time of `rabbet check` beside the floor's `start`.
The tables go to stdout, and progress to stderr.
"""

import argparse
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

from peers import clean_environment, model_server, take_sample
from report import machine, number, table
from workloads import Figures

TIMEOUT_S = 600
CHECKED_FLOWS = ("debate", "build", "review")


class Series(NamedTuple):
    size: int
    steps: dict[str, str]
    """Its workloads, which share their stores, and what each is called."""


SERIES = {
    "map": Series(1000, {"map": "A map of agent visits", "resume": "Resuming after them"}),
    "loop": Series(1000, {"loop": "A flow's loop, with results of 20 kB"}),
    "steps": Series(1000, {"steps": "A workflow's steps, with results of 20 kB"}),
    "runs": Series(10_000, {"runs": "Agent runs in one process"}),
    "batch": Series(3080, {"batch": "Rows of a batch", "again": "The same batch again"}),
    "conversation": Series(50, {"conversation": "Turns of one conversation in a flow"}),
    "nodes": Series(500, {"nodes": "Checking a flow, by nodes"}),
    "loops": Series(3, {"loops": "Checking nested loops, by depth"}),
}
COLUMNS = {"cpu_s": "CPU, s", "memory_mib": "Memory added, MiB", "store_mib": "Store, MiB"}


def sample(*arguments: object) -> dict[str, float]:
    figures: Figures = take_sample([str(argument) for argument in arguments], TIMEOUT_S)
    print(*arguments[1:3], figures, file=sys.stderr)
    if "failure" in figures:
        sys.exit(1)
    return {name: float(value) for name, value in figures.items()}


def rows_of(series: Series, base_url: str, scale: float) -> Iterator[list[str]]:
    usual = max(round(series.size * scale), 3)
    taken: dict[str, list[dict[str, float]]] = {workload: [] for workload in series.steps}
    for size in (usual, usual * 10):
        with tempfile.TemporaryDirectory() as folder:
            for workload, samples in taken.items():
                samples.append(sample("sized_workloads.py", workload, size, base_url, folder))
    for workload, (small, large) in taken.items():
        cells = [
            f"{number(small[name])} → {number(large[name])}" if name in small else "–"
            for name in COLUMNS
        ]
        growth = number(large["cpu_s"] / small["cpu_s"])
        yield [series.steps[workload], f"{usual:,} → {usual * 10:,}", *cells, growth]


def cost_of_record(base_url: str, scale: float) -> str:
    runs = 10 * max(round(100 * scale), 1)
    with tempfile.TemporaryDirectory() as folder:
        figures = sample("sized_workloads.py", "record", runs, base_url, folder)
    plain, recorded, stored = figures["plain_ms"], figures["recorded_ms"], figures["store_kib"]
    return table(
        ["A run of four model calls", "CPU, ms", "Store, KiB"],
        [["Plain", number(plain), "–"], ["With `record()`", number(recorded), number(stored)]],
    )


def time_to_check(flow: str) -> float:
    """Milliseconds, from before the process starts until it has ended."""
    with tempfile.TemporaryDirectory() as folder:
        command, began = [sys.executable, "-m", "rabbet", "check", flow], time.perf_counter()
        environment = clean_environment() | {"HOME": folder}
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        return (time.perf_counter() - began) * 1e3


def check_against_floor(base_url: str, scale: float) -> str:
    floor, checks = [], {flow: [] for flow in CHECKED_FLOWS}
    for _ in range(max(round(15 * scale), 1)):
        started = sample("workloads.py", "contestants.floor", "start", base_url, 1, time.time())
        floor.append(started["wall_ms"])
        for flow, taken in checks.items():
            taken.append(time_to_check(flow))
    rows = {"The floor's `start`": floor} | {f"`rabbet check {f}`": t for f, t in checks.items()}
    medians = {label: statistics.median(taken) for label, taken in rows.items()}
    one_floor = statistics.median(floor)
    return table(
        ["From a cold process", "Time, ms", "Floors"],
        [[label, number(ms), number(ms / one_floor)] for label, ms in medians.items()],
    )


OTHERS = {"record": cost_of_record, "check": check_against_floor}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*SERIES, *OTHERS]
    parser.add_argument("--workload", nargs="+", choices=names, default=names)
    parser.add_argument("--scale", type=float, default=1, help="below 1, smaller sizes")
    arguments = parser.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that children stop.
    with model_server() as base_url:
        chosen = [SERIES[name] for name in arguments.workload if name in SERIES]
        if rows := [row for each in chosen for row in rows_of(each, base_url, arguments.scale)]:
            print(table(["Workload", "Size", *COLUMNS.values(), "CPU grew by"], rows), end="\n\n")
        for name in filter(OTHERS.__contains__, arguments.workload):
            print(OTHERS[name](base_url, arguments.scale), end="\n\n")
    print(f"{machine()}.")


if __name__ == "__main__":
    main()
