"""Compares one eval with another, case by case."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from rabbet.evals.statistics import SIGNIFICANCE, paired_p_value, pass_rate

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


def compare(outcomes: Outcomes, baseline: Baseline) -> Comparison:
    """Compare only the samples that both evals have, since unequal repeats would bias the test."""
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
