"""Comparing a run with an earlier one, case by case."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from rabbet.evals.errors import EvalError
from rabbet.evals.statistics import SIGNIFICANCE, paired_p_value, pass_rate
from rabbet.store import Store
from rabbet.store.evals import EvalRun

Outcomes = Mapping[tuple[str, int], bool]
"""Whether each (case, repeat) passed. A crash did not; one whose metric broke is not here."""


class Baseline(Struct, frozen=True):
    id: str
    model: str
    outcomes: Outcomes


class Comparison(Struct, frozen=True, kw_only=True):
    baseline: str
    model: str
    """The baseline's."""
    verdict: Literal["better", "worse", "no evidence"]
    p_value: float
    cases: int
    """How many both runs have."""
    before: float | None
    """The pass rate over those, as is `after`."""
    after: float | None
    improved: list[str]
    regressed: list[str]

    def to_dict(self) -> dict[str, Any]:
        renamed = {"baseline": "id", "p_value": "pValue"}
        return {renamed.get(name, name): getattr(self, name) for name in self.__struct_fields__}


def compare(outcomes: Outcomes, baseline: Baseline) -> Comparison:
    """Only samples with a partner count: unequal repeats would tilt the test to one side."""
    pairs: defaultdict[str, list[tuple[bool, bool]]] = defaultdict(list)
    for key, passed in outcomes.items():
        if key in baseline.outcomes:
            pairs[key[0]].append((baseline.outcomes[key], passed))
    gains = {name: sum(now - then for then, now in both) for name, both in pairs.items()}
    p_value = paired_p_value(gains.values())

    def rate(side: int) -> float | None:
        return pass_rate((sum(pair[side] for pair in both), len(both)) for both in pairs.values())

    direction: Literal["better", "worse"] = "better" if sum(gains.values()) > 0 else "worse"
    return Comparison(
        baseline=baseline.id,
        model=baseline.model,
        verdict=direction if p_value < SIGNIFICANCE else "no evidence",
        p_value=p_value,
        cases=len(pairs),
        before=rate(0),
        after=rate(1),
        improved=[name for name, gain in gains.items() if gain > 0],
        regressed=[name for name, gain in gains.items() if gain < 0],
    )


class _SavedSample(Struct):
    repeat: int
    status: str
    error: str | None = None


class _SavedCase(Struct):
    name: str
    samples: list[_SavedSample]


class _SavedReport(Struct):
    """What `--json` prints: the cases of one model, or a report for each of several."""

    suite: str
    id: str = ""
    model: str = ""
    cases: list[_SavedCase] = []
    models: "list[_SavedReport]" = []


async def find_baseline(given: str | Path, suite: str, model: str, store: Store) -> Baseline:
    """`given` is `last`, an eval's id or its start, or the path of a JSON report."""
    if given == "last":
        finished = [run for run in await store.evals(suite) if run.ended and not run.interrupted]
        if not finished:
            raise EvalError(f"{suite} has no finished run in this store: run it once first")
        return await stored_baseline(finished[0], store)
    if isinstance(given, Path) or not given.isalnum() or Path(given).is_file():
        return _saved(Path(given), model)
    return await stored_baseline(await store.find_eval(given), store)


async def stored_baseline(run: EvalRun, store: Store) -> Baseline:
    outcomes = {
        (result.case, result.repeat): result.status == "passed"
        for result in await store.eval_results(run.id)
        if result.status != "skipped" and (result.detail or {}).get("error") != "metric"
    }
    return Baseline(run.id, run.model, outcomes)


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
        for sample in case.samples
        if sample.error != "metric"
    }
    return Baseline(saved.id, saved.model, outcomes)
