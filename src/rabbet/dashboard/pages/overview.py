"""The front page, which charts what ran, how it went and what it cost over time."""

import time
from collections.abc import Callable

from msgspec.structs import replace
from starlette.requests import Request

from rabbet.dashboard import breakdowns, query, words
from rabbet.dashboard.charts import Chart, Series, Slot, lines, stacked_bars
from rabbet.dashboard.links import link
from rabbet.dashboard.query import DAY, HOUR, RANGES
from rabbet.dashboard.site import Context, Routes, page
from rabbet.store import Overview, Stats, Store
from rabbet.values.display import counted, dollars

_BUCKETS = {"1h": 60, "24h": HOUR, "7d": 3 * HOUR, "30d": DAY}

routes = Routes()


@routes.get("/")
@page("overview.html")
async def overview(request: Request, store: Store) -> Context:
    chosen = query.choice(request, "range", RANGES) or "all"
    since = query.start_of(chosen)
    sums = await store.overview(since, bucket=_BUCKETS.get(chosen), exact=True)
    return {
        "ranges": RANGES,
        "range": chosen,
        "overview": sums,
        "charts": _charts(sums),
        "agents": breakdowns.of_turns(request, "agent", sums.agents),
        "models": breakdowns.of_turns(request, "model", sums.models),
        "tag": await breakdowns.of_tag(request, store, sums.since, sums.total),
        "latest": await store.runs(limit=6),
        "store": store.target,
    }


def _charts(sums: Overview) -> dict[str, Chart]:
    slots = _slots(sums)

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
    priced = [
        replace(slot, note=_unpriced(stats), partly_unknown=True) if stats.unpriced else slot
        for slot, stats in zip(slots, sums.series.values(), strict=True)
    ]
    trouble = [
        Series("refused", "main", each(lambda stats: stats.refused)),
        Series("failovers", "soft", each(lambda stats: stats.failovers)),
    ]
    return {
        "runs": stacked_bars(slots, runs, words.compact, least=2),
        "failures": lines(_slots(sums, status="failed"), failures, words.percent, least=0.1),
        "latency": lines(slots, latency, words.duration, least=2),
        "tokens": stacked_bars(slots, tokens, words.compact, least=2),
        "cost": stacked_bars(priced, cost, dollars, least=0.002),
        "trouble": stacked_bars(slots, trouble, words.compact, least=2),
    }


def _slots(sums: Overview, **filters: str) -> list[Slot]:
    spans = {start: (max(start, sums.since), start + sums.bucket) for start in sums.series}
    return [
        Slot(_label(start, sums), link("/runs", **filters, since=since, until=until))
        for start, (since, until) in spans.items()
    ]


def _unpriced(stats: Stats) -> str:
    return f"cost unknown for {counted(stats.unpriced, 'run')}"


def _label(start: int, sums: Overview) -> str:
    if sums.bucket >= DAY:  # The store sums by UTC days.
        return time.strftime("%b %d", time.gmtime(start))
    within_a_day = sums.until - sums.since < DAY
    return time.strftime("%H:%M" if within_a_day else "%b %d, %H:%M", time.localtime(start))
