"""Comparing a run with another, case by case."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from rabbet.evals.statistics import SIGNIFICANCE, paired_p_value, pass_rate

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
