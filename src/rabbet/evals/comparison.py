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
    unfinished: bool = False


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
        doubtful: Whether the verdict is not `worse`, but would be if the samples whose metric broke
            counted as failures.
        unfinished: Whether the baseline was killed or interrupted before all its cases had run.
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
    doubtful: bool = False
    unfinished: bool = False

    @property
    def finding(self) -> str:
        """The verdict as reports give it: `nothing to compare` if no case was graded in both."""
        return self.verdict if self.cases else "nothing to compare"

    def to_dict(self) -> dict[str, Any]:
        renamed = {"baseline": "id", "p_value": "pValue"}
        return {renamed.get(name, name): getattr(self, name) for name in self.__struct_fields__}


def compare(outcomes: Outcomes, baseline: Baseline, ungraded: Iterable[str] = ()) -> Comparison:
    """Compare the cases that both evals have, by all the samples that each took of them.

    `ungraded` has a case's name for each sample that `outcomes` lacks because its metric broke.
    """
    then, now = _counts(baseline.outcomes), _counts(outcomes)
    broken = Counter(ungraded)
    shared = {name: (then[name], counts) for name, counts in now.items() if name in then}
    gains = {name: Fraction(*new) - Fraction(*old) for name, (old, new) in shared.items()}
    at_worst = _at_worst(broken, then, now)
    p_value = change_p_value(list(shared.values()))
    verdict: Literal["better", "worse", "no evidence"] = "no evidence"
    if p_value < SIGNIFICANCE and (gain := sum(gains.values())):
        if gain < 0:
            verdict = "worse"
        elif _gain(at_worst) > 0:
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
        doubtful=verdict != "worse" and bool(broken) and _fell(at_worst),
        unfinished=baseline.unfinished,
    )


def _counts(outcomes: Outcomes) -> dict[str, Counts]:
    counts: dict[str, Counts] = {}
    for (name, _), passed in outcomes.items():
        passes, samples = counts.get(name, (0, 0))
        counts[name] = passes + passed, samples + 1
    return counts


def _at_worst(
    ungraded: Counter[str], then: dict[str, Counts], now: dict[str, Counts]
) -> list[tuple[Counts, Counts]]:
    """Each case's counts before and after if the ungraded samples failed, as the report has it.

    A metric may break on just the wrong answers, and leaving those out would flatter the run.
    """
    return [
        (old, (passes, samples + ungraded[name]))
        for name, old in then.items()
        for passes, samples in [now.get(name, (0, 0))]
        if samples + ungraded[name]
    ]


def _gain(cases: list[tuple[Counts, Counts]]) -> Fraction:
    return sum((Fraction(*new) - Fraction(*old) for old, new in cases), Fraction(0))


def _fell(cases: list[tuple[Counts, Counts]]) -> bool:
    return _gain(cases) < 0 and change_p_value(cases) < SIGNIFICANCE
