"""The `/evals` pages: pass rates over time by suite and by case, one eval, and two compared.

A line never joins two models, since that would draw a change of model as a change over time.
"""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from rabbet.dashboard import query, words
from rabbet.dashboard.charts import Chart, Series, Slot, lines, stacked_bars
from rabbet.dashboard.history import EvalSummary, Rate, case_rate, history, label
from rabbet.dashboard.links import link, same_page
from rabbet.dashboard.reports import full_report
from rabbet.dashboard.site import Context, Routes, page
from rabbet.dashboard.sorting import Keys, Sorting
from rabbet.evals.results import CaseResult
from rabbet.store import EvalRun, Store

T = TypeVar("T")

SUITES, CASES = 12, 100
"""How many suites, and how many cases, one page lists."""
GLANCE, HISTORY, COLUMNS = 20, 60, 24
"""How many of a suite's latest evals are shown in the list, on its page, and in its case table."""

_WORST_FIRST = ("error", "failed", "flaky", "skipped", "passed")

_CASE_KEYS: Keys[Context] = {
    "case": lambda row: row["name"],
    "rate": lambda row: row["rate"].value,
    "interval": lambda row: row["rate"].interval,
    "latest": lambda row: _badness(row["cells"][-1][1]),
}
_EVAL_KEYS: Keys[EvalSummary] = {
    "started": lambda each: each.run.started,
    "model": lambda each: each.run.model,
    "rate": lambda each: _rate_of(each).value,
    "interval": lambda each: _rate_of(each).interval,
    **{name: attrgetter(name) for name in ("passed", "failed", "errored", "skipped")},
}
_PAIR_KEYS: Keys[tuple[str, str | None, list[CaseResult | None]]] = {
    "case": lambda row: row[0],
    "change": lambda row: row[1],
    "a": lambda row: _badness(row[2][0].label if row[2][0] else None),
    "b": lambda row: _badness(row[2][1].label if row[2][1] else None),
}

routes = Routes()


@routes.get("/evals")
@page("evals.html")
async def suites(request: Request, store: Store) -> Context:
    by_suite: defaultdict[str, list[EvalRun]] = defaultdict(list)
    for run in await store.evals():
        by_suite[run.suite].append(run)
    shown, paging = _paged(request, list(by_suite.values()), SUITES)
    cards = [
        (_latest(past), past[-1], _rates(past))
        for runs in shown
        for past in _by_model(await history(store, runs[:GLANCE])).values()
    ]
    return paging | {"cards": cards}


@routes.get("/evals/suite")
@page("suite.html")
async def suite(request: Request, store: Store) -> Context:
    """One suite's history. With `?case=`, the history of that case alone."""
    name, case = request.query_params.get("name", ""), request.query_params.get("case")
    if not (runs := (await store.evals(name))[:HISTORY]):
        raise HTTPException(404, f"No suite named {name[:80]!r} has been run into this store.")
    everything = await history(store, runs, case)
    by_model = _by_model(everything)
    past = by_model.get(request.query_params.get("model", "")) or by_model[runs[0].model]
    columns, latest = past[-COLUMNS:], _latest(past)
    worst = sorted(latest.cases.values(), key=lambda each: _WORST_FIRST.index(label(each)))
    names = [*(each.case for each in worst), *(name for each in columns for name in each.cases)]
    of_cases = Sorting(request, "cases", _CASE_KEYS, "")
    of_evals = Sorting(request, "evals", _EVAL_KEYS, "-started")
    rows = [_case_row(name, columns) for name in dict.fromkeys(names)]
    shown, paging = _paged(request, of_cases.rows(rows, _CASE_KEYS), CASES)
    return paging | {
        "suite": name,
        "case": case,
        "models": list(by_model),
        "latest": latest,
        "rates": _rates(past, case),
        "coverage": _coverage(past, case),
        "cases": shown,
        "evals": of_evals.rows(everything, _EVAL_KEYS),
        "of_cases": of_cases,
        "of_evals": of_evals,
        "chosen": dict(zip("ba", (run.id for run in runs if run.finished), strict=False)),
    }


@routes.get("/evals/compare")
@page("compare.html")
async def compare(request: Request, store: Store) -> Context:
    ids = [query.text(request, side) or "" for side in "ab"]
    if not all(ids):
        raise HTTPException(400, "Choose two evals to compare: give their ids as `a` and `b`.")
    runs = [await store.find_eval(each) for each in ids]
    before, after = [await full_report(store, run) for run in runs]
    comparison = after.compared_with(before)
    sides = [{case.name: case for case in report.cases} for report in (before, after)]
    changes = dict.fromkeys(comparison.regressed, "worse") | dict.fromkeys(
        comparison.improved, "better"
    )
    rows = [
        (name, changes.get(name), [side.get(name) for side in sides])
        for name in changes | sides[1] | sides[0]
    ]
    sorting = Sorting(request, "sort", _PAIR_KEYS, "")
    shown, paging = _paged(request, sorting.rows(rows, _PAIR_KEYS), CASES)
    return paging | {
        "sides": list(zip(runs, (before, after), strict=True)),
        "comparison": comparison,
        "cases": shown,
        "sorting": sorting,
    }


@routes.get("/evals/{id}")
@page("eval.html")
async def one_eval(request: Request, store: Store) -> Context:
    run, case = await store.find_eval(request.path_params["id"]), request.query_params.get("case")
    report = await full_report(store, run)
    cases = [each for each in report.cases if case in (None, each.name)]
    cases.sort(key=lambda each: (_WORST_FIRST.index(each.label), each.name))
    shown, paging = _paged(request, cases, CASES)
    earlier = (each for each in await store.evals(run.suite) if each.started < run.started)
    previous = next((each for each in earlier if each.model == run.model and each.finished), None)
    return paging | {
        "eval": run,
        "report": report,
        "cases": shown,
        "case": case,
        "previous": previous,
    }


def _paged(request: Request, items: list[T], size: int) -> tuple[list[T], Context]:
    skip = query.whole(request, "skip") or 0
    return items[skip : skip + size], {
        "back": skip and same_page(request, skip=max(0, skip - size)),
        "onward": skip + size < len(items) and same_page(request, skip=skip + size),
    }


def _badness(label: str | None) -> int | None:
    return _WORST_FIRST.index(label) if label else None


def _latest(past: Sequence[EvalSummary]) -> EvalSummary:
    """The latest that finished, if any did."""
    return next((each for each in reversed(past) if each.run.finished), past[-1])


def _rate_of(summary: EvalSummary) -> Rate:
    """An unfinished eval has none: the cases that happened to run first do not speak for it."""
    return summary.rate if summary.run.finished else Rate(None, None)


def _by_model(past: Sequence[EvalSummary]) -> dict[str, list[EvalSummary]]:
    models = sorted({each.run.model for each in past})
    return {model: [each for each in past if each.run.model == model] for model in models}


def _case_row(name: str, columns: Sequence[EvalSummary]) -> Context:
    records = [each.cases.get(name) for each in columns]
    return {
        "name": name,
        "rate": case_rate(list(filter(None, records))),
        "cells": [(each.eval_id, label(each)) if each else (None, None) for each in records],
    }


def _slot(run: EvalRun, case: str | None, note: str = "") -> Slot:
    to_the_minute = words.moment(run.started).rpartition(":")[0]
    return Slot(
        to_the_minute, link(f"/evals/{run.id}", case=case), note if run.finished else "unfinished"
    )


def _rates(past: Sequence[EvalSummary], case: str | None = None) -> Chart:
    slots = [_slot(each.run, case, words.interval(each.rate.interval)) for each in past]
    rates = Series("passed", "main", [_rate_of(each).value for each in past])
    intervals = [_rate_of(each).interval for each in past]
    return lines(slots, [rates], words.percent, least=1, intervals=intervals)


def _coverage(past: Sequence[EvalSummary], case: str | None) -> Chart:
    series = [
        Series("passed", "main", [each.passed for each in past]),
        Series("failed", "bad", [each.failed for each in past]),
        Series("skipped", "gap", [each.skipped for each in past]),
    ]
    return stacked_bars([_slot(each.run, case) for each in past], series, words.compact, least=2)
