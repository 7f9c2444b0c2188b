"""`/evals`: pass rates over time, by suite and by case; one eval; and two side by side.

A line never joins two models, since that would draw a change of model as a change over time.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from aiohttp import web
from msgspec.structs import replace

from rabbet.dashboard import query, words
from rabbet.dashboard.charts import Chart, Series, Slot, lines, stacked_bars
from rabbet.dashboard.reports import full_report, history
from rabbet.dashboard.site import Context, link, page
from rabbet.evals.results import CaseResult, Report
from rabbet.evals.statistics import wilson
from rabbet.store import EvalRun, Store

T = TypeVar("T")
Past = Sequence[tuple[EvalRun, Report]]

SUITES, CASES = 12, 100
"""On one page."""
GLANCE, HISTORY, COLUMNS = 20, 60, 24
"""A suite's latest evals: on the front page, on its own, and in its table of cases."""

_WORST_FIRST = ("error", "failed", "flaky", "skipped", "passed")

routes = web.RouteTableDef()


@routes.get("/evals")
@page("evals.html")
async def suites(request: web.Request, store: Store) -> Context:
    by_suite: defaultdict[str, list[EvalRun]] = defaultdict(list)
    for run in await store.evals():
        by_suite[run.suite].append(run)
    shown, paging = _paged(request, list(by_suite.values()), SUITES)
    cards = [
        (past[-1][1], _rates(past))
        for runs in shown
        for past in _by_model(await history(store, runs[:GLANCE])).values()
    ]
    return paging | {"cards": cards}


@routes.get("/evals/suite")
@page("suite.html")
async def suite(request: web.Request, store: Store) -> Context:
    """With `case`, that case alone."""
    name, case = request.query.get("name", ""), request.query.get("case")
    if not (runs := (await store.evals(name))[:HISTORY]):
        raise web.HTTPNotFound(text=f"No suite named {name[:80]!r} has been run into this store.")
    everything = await history(store, runs)
    if case is not None:
        everything = [(run, _only(report, case)) for run, report in everything]
    by_model = _by_model(everything)
    model = request.query.get("model", "")
    past = by_model.get(model) or by_model[runs[0].model]
    columns = [(run, {each.name: each for each in report.cases}) for run, report in past[-COLUMNS:]]
    names = [each.name for each in _worst_first(past[-1][1].cases)]
    names = list(dict.fromkeys([*names, *(name for _, cases in columns for name in cases)]))
    shown, paging = _paged(request, names, CASES)
    return paging | {
        "suite": name,
        "case": case,
        "models": list(by_model),
        "latest": past[-1][1],
        "rates": _rates(past, case),
        "coverage": _coverage(past, case),
        "columns": columns,
        "cases": [(name, *_record(name, columns)) for name in shown],
        "evals": [(run, report, _interval(report, case)) for run, report in reversed(everything)],
    }


@routes.get("/evals/compare")
@page("compare.html")
async def compare(request: web.Request, store: Store) -> Context:
    ids = [query.text(request, side) or "" for side in "ab"]
    if not all(ids):
        raise web.HTTPBadRequest(text="Choose two evals to compare: give their ids as `a` and `b`.")
    runs = [await store.find_eval(each) for each in ids]
    before, after = [await full_report(store, run) for run in runs]
    comparison = after.compared_with(before)
    sides = [{case.name: case for case in report.cases} for report in (before, after)]
    changes = dict.fromkeys(comparison.regressed, "worse") | dict.fromkeys(
        comparison.improved, "better"
    )
    shown, paging = _paged(request, list(changes | sides[1] | sides[0]), CASES)
    return paging | {
        "sides": list(zip(runs, (before, after), strict=True)),
        "comparison": comparison,
        "cases": [(name, changes.get(name), [side.get(name) for side in sides]) for name in shown],
    }


@routes.get("/evals/{id}")
@page("eval.html")
async def one_eval(request: web.Request, store: Store) -> Context:
    run, case = await store.find_eval(request.match_info["id"]), request.query.get("case")
    report = await full_report(store, run)
    cases = report.cases if case is None else _only(report, case).cases
    shown, paging = _paged(request, _worst_first(cases), CASES)
    earlier = (each for each in await store.evals(run.suite) if each.started < run.started)
    previous = next((each for each in earlier if each.model == run.model), None)
    return paging | {
        "eval": run,
        "report": report,
        "cases": shown,
        "case": case,
        "previous": previous,
    }


def _paged(request: web.Request, items: list[T], size: int) -> tuple[list[T], Context]:
    skip, url = query.whole(request, "skip") or 0, request.rel_url.without_query_params("token")
    return items[skip : skip + size], {
        "back": skip and str(url.update_query(skip=max(0, skip - size))),
        "onward": skip + size < len(items) and str(url.update_query(skip=skip + size)),
    }


def _worst_first(cases: Sequence[CaseResult]) -> list[CaseResult]:
    return sorted(cases, key=lambda case: (_WORST_FIRST.index(case.label), case.name))


def _only(report: Report, case: str) -> Report:
    return replace(report, cases=[each for each in report.cases if each.name == case])


def _by_model(past: Past) -> dict[str, list[tuple[EvalRun, Report]]]:
    models = sorted({run.model for run, _ in past})
    return {model: [each for each in past if each[0].model == model] for model in models}


def _record(
    name: str, columns: Sequence[tuple[EvalRun, dict[str, CaseResult]]]
) -> tuple[float | None, tuple[float, float]]:
    """A case's pass rate over these evals, and its interval."""
    tried = [cases[name] for _, cases in columns if name in cases]
    samples = sum(len(case.samples) for case in tried)
    rate = sum(case.passes for case in tried) / samples if samples else None
    return rate, wilson(rate or 0.0, samples)


def _interval(report: Report, case: str | None) -> tuple[float, float] | None:
    """A suite's trials are its cases; one case's are its repeats."""
    if (rate := report.pass_rate) is None:
        return None
    trials = report.passed + report.failed if case is None else len(report.cases[0].samples)
    return wilson(rate, trials)


def _slot(run: EvalRun, case: str | None, note: str = "") -> Slot:
    return Slot(words.moment(run.started)[:-3], link(f"/evals/{run.id}", case=case), note)


def _rates(past: Past, case: str | None = None) -> Chart:
    intervals = [_interval(report, case) for _, report in past]
    slots = [
        _slot(run, case, words.interval(interval) if interval else "nothing ran")
        for (run, _), interval in zip(past, intervals, strict=True)
    ]
    rates = Series("passed", "main", [report.pass_rate for _, report in past])
    return lines(slots, [rates], words.percent, least=1, intervals=intervals)


def _coverage(past: Past, case: str | None) -> Chart:
    series = [
        Series("passed", "main", [report.passed for _, report in past]),
        Series("failed", "bad", [report.failed for _, report in past]),
        Series("skipped", "gap", [report.skipped for _, report in past]),
    ]
    return stacked_bars([_slot(run, case) for run, _ in past], series, words.compact, least=2)
