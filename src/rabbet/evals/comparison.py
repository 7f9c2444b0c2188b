"""Compares one eval with another, case by case."""

from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, Literal

from msgspec import Struct

from rabbet.evals.statistics import SIGNIFICANCE, Counts, change_p_value, pass_rate

Outcomes = Mapping[tuple[str, int], bool]
"""Whether each (case, repeat) passed.

A sample whose run crashed counts as failed. One whose metric broke is left out.
"""


class Baseline(Struct, frozen=True):
    """An earlier eval, reduced to what a comparison needs."""

    id: str
    model: str
    outcomes: Outcomes


class Comparison(Struct, frozen=True, kw_only=True):
    """How an eval compares with a baseline.

    Attributes:
        baseline: The baseline's id.
        model: The baseline's model.
        verdict: `better` or `worse` if the paired test is significant, and otherwise `no evidence`.
        p_value: The test's two-sided p-value.
        cases: How many cases both evals have.
        before: The baseline's pass rate over those cases.
        after: This eval's pass rate over those cases.
        improved: The names of the cases that pass more often than before.
        regressed: The names of the cases that pass less often than before.
    """

    baseline: str
    model: str
    verdict: Literal["better", "worse", "no evidence"]
    p_value: float
    cases: int
    before: float | None
    after: float | None
    improved: list[str]
    regressed: list[str]

    def to_dict(self) -> dict[str, Any]:
        renamed = {"baseline": "id", "p_value": "pValue"}
        return {renamed.get(name, name): getattr(self, name) for name in self.__struct_fields__}


def compare(outcomes: Outcomes, baseline: Baseline, ungraded: Iterable[str] = ()) -> Comparison:
    """Compare the cases that both evals have, by all the samples that each took of them.

    `ungraded` has a case's name for each sample that `outcomes` lacks because its metric broke.
    """
    then, now = _counts(baseline.outcomes), _counts(outcomes)
    shared = {name: (then[name], counts) for name, counts in now.items() if name in then}
    gains = {name: Fraction(*new) - Fraction(*old) for name, (old, new) in shared.items()}
    p_value = change_p_value(list(shared.values()))
    verdict: Literal["better", "worse", "no evidence"] = "no evidence"
    if p_value < SIGNIFICANCE and (gain := sum(gains.values())):
        if gain < 0:
            verdict = "worse"
        elif _rose_despite(Counter(ungraded), then, now):
            verdict = "better"
    return Comparison(
        baseline=baseline.id,
        model=baseline.model,
        verdict=verdict,
        p_value=p_value,
        cases=len(shared),
        before=pass_rate(old for old, _ in shared.values()),
        after=pass_rate(new for _, new in shared.values()),
        improved=[name for name, gain in gains.items() if gain > 0],
        regressed=[name for name, gain in gains.items() if gain < 0],
    )


def _counts(outcomes: Outcomes) -> dict[str, Counts]:
    counts: dict[str, Counts] = {}
    for (name, _), passed in outcomes.items():
        passes, samples = counts.get(name, (0, 0))
        counts[name] = passes + passed, samples + 1
    return counts


def _rose_despite(ungraded: Counter[str], then: dict[str, Counts], now: dict[str, Counts]) -> bool:
    """Whether the rate rose even if the ungraded samples failed, as the report counts them.

    A metric may break on just the wrong answers, and leaving those out would flatter the run.
    """
    gain = Fraction(0)
    for name in then.keys() & {*now, *ungraded}:
        passes, samples = now.get(name, (0, 0))
        gain += Fraction(passes, samples + ungraded[name]) - Fraction(*then[name])
    return gain > 0
