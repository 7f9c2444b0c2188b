"""What a flow's recorded runs really took, to set beside its worst case."""

import logging
import statistics
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, to_builtins

from rabbet.blocking import block_on
from rabbet.store import StoreError, open_store


class Figures(Struct, frozen=True):
    cost: float | None
    """None if no run's whole cost is known."""
    seconds: float


class Past(Struct, frozen=True):
    runs: int
    median: Figures
    p90: Figures

    def to_dict(self) -> dict[str, Any]:
        return dict(to_builtins(self))


def past_runs(flow: str) -> Past | None:
    try:
        runs = block_on(open_store().history(flow))
    except StoreError as error:
        logging.getLogger("rabbet").warning("Recorded runs are left out: %s", error)
        return None
    if not runs:
        return None
    costs = [run.spend.usd for run in runs if not run.spend.partial]
    times = [(run.duration or 0) / 1000 for run in runs]

    def figures(percent: int) -> Figures:
        return Figures(_percentile(costs, percent) if costs else None, _percentile(times, percent))

    return Past(len(runs), figures(50), figures(90))


def _percentile(values: Sequence[float], percent: int) -> float:
    if len(values) == 1:
        return values[0]
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]
