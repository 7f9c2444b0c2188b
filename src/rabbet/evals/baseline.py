"""Loads the earlier eval that `--baseline` names, from the store or from a saved report."""

from pathlib import Path

import msgspec
from msgspec import Struct

from rabbet.evals.comparison import Baseline
from rabbet.evals.errors import EvalError
from rabbet.store import EvalRun, Store, UnknownRun


class _SavedSample(Struct):
    repeat: int
    status: str
    error: str | None = None


class _SavedCase(Struct):
    name: str
    status: str
    samples: list[_SavedSample] = []
    """Empty if the saved report was trimmed. The case's own status is then used."""


class _SavedReport(Struct):
    """What `--json` prints, with a report for each model if there were several."""

    suite: str
    id: str = ""
    model: str = ""
    interrupted: bool = False
    cases: list[_SavedCase] = []
    models: "list[_SavedReport]" = []


async def find_baseline(given: str | Path, model: str, store: Store) -> Baseline:
    """Load a baseline from a JSON report's path, or by the start of an eval's or a run's id.

    `model` picks among the reports in a file that has several.
    """
    if isinstance(given, Path) or not given.isalnum() or Path(given).is_file():
        return _saved(Path(given), model)
    try:
        return await _stored(await store.find_eval(given), store)
    except UnknownRun as unknown:
        raise EvalError(f"{unknown}; a baseline can also be `last`, or a --json report") from None


async def last_baseline(suite: str, store: Store, preferred_model: str | None) -> Baseline:
    """Load the suite's latest finished eval, on `preferred_model` if there is one on it.

    One that graded no case, as when its judge was down, is passed over.
    """
    finished = [run for run in await store.evals(suite) if run.finished]
    for run in sorted(finished, key=lambda run: run.model != preferred_model):
        if (found := await _stored(run, store)).outcomes:
            return found
    graded = " with a graded case" if finished else ""
    raise EvalError(f"{suite} has no finished run{graded} in this store: run it once first")


async def _stored(run: EvalRun, store: Store) -> Baseline:
    outcomes = {
        (result.case, result.repeat): result.status == "passed"
        for result in await store.eval_results(run.id)
        if result.status != "skipped" and (result.detail or {}).get("error") != "metric"
    }
    return Baseline(run.id, run.model, outcomes, not run.finished)


def _saved(path: Path, model: str) -> Baseline:
    try:
        saved = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_SavedReport)
    except (ValueError, RecursionError) as error:
        raise EvalError(f"{path} is not a report from `rabbet eval --json`: {error}") from None
    if saved.models:
        by_model = {each.model: each for each in saved.models}
        if model not in by_model:
            ids = ", ".join(f"{each.id} ({each.model})" for each in saved.models)
            raise EvalError(f"{path} has several models, but not {model}: name one of {ids}")
        saved = by_model[model]
    outcomes = {
        (case.name, sample.repeat): sample.status == "passed"
        for case in saved.cases
        for sample in case.samples or [_SavedSample(1, case.status)]
        if sample.status != "skipped" and sample.error != "metric"
    }
    return Baseline(saved.id, saved.model, outcomes, saved.interrupted)
