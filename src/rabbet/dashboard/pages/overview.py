"""The front page, which charts what ran, how it went and what it cost over time."""

import time
from collections.abc import Callable

from starlette.requests import Request

from rabbet.dashboard import query, words
from rabbet.dashboard.charts import Chart, Series, Slot, lines, stacked_bars
from rabbet.dashboard.links import link
from rabbet.dashboard.query import DAY, HOUR, RANGES
from rabbet.dashboard.site import Context, Routes, page
from rabbet.store import Overview, Stats, Store
from rabbet.values.display import dollars

_BUCKETS = {"1h": 60, "24h": HOUR, "7d": 3 * HOUR, "30d": DAY}

routes = Routes()


@routes.get("/")
@page("overview.html")
async def overview(request: Request, store: Store) -> Context:
    chosen = query.choice(request, "range", RANGES) or "all"
    span = RANGES[chosen]
    sums = await store.overview(span and time.time() - span, bucket=_BUCKETS.get(chosen))
    return {
        "ranges": RANGES,
        "range": chosen,
        "overview": sums,
        "charts": _charts(sums),
        "latest": await store.runs(limit=6),
        "store": store.target,
    }


def _charts(sums: Overview) -> dict[str, Chart]:
    slots = [
        Slot(_label(start, sums), link("/runs", since=start, until=start + sums.bucket))
        for start in sums.series
    ]

    def each(figure: Callable[[Stats], float | None]) -> list[float | None]:
        return [figure(stats) for stats in sums.series.values()]

    runs = [
        Series("failed", "bad", each(lambda stats: stats.failed)),
        Series("the rest", "main", each(lambda stats: stats.runs - stats.failed)),
    ]
    failures = [Series("failed", "bad", each(lambda stats: stats.failure_rate))]
    latency = [
        Series("p50", "main", each(lambda stats: stats.p50)),
        Series("p95", "soft", each(lambda stats: stats.p95)),
    ]
    tokens = [
        Series("prompt", "main", each(lambda stats: stats.prompt)),
        Series("completion", "soft", each(lambda stats: stats.completion)),
    ]
    cost = [Series("cost", "main", each(lambda stats: stats.spend.cost))]
    trouble = [
        Series("refused", "main", each(lambda stats: stats.refused)),
        Series("failovers", "soft", each(lambda stats: stats.failovers)),
    ]
    return {
        "runs": stacked_bars(slots, runs, words.compact, least=2),
        "failures": lines(slots, failures, words.percent, least=0.1),
        "latency": lines(slots, latency, words.duration, least=2),
        "tokens": stacked_bars(slots, tokens, words.compact, least=2),
        "cost": stacked_bars(slots, cost, dollars, least=0.002),
        "trouble": stacked_bars(slots, trouble, words.compact, least=2),
    }


def _label(start: int, sums: Overview) -> str:
    if sums.bucket >= DAY:  # The store sums by UTC days.
        return time.strftime("%b %d", time.gmtime(start))
    within_a_day = sums.until - sums.since < DAY
    return time.strftime("%H:%M" if within_a_day else "%b %d, %H:%M", time.localtime(start))
