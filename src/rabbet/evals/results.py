"""What a suite's run found: its samples, its cases and their sums."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from rabbet.evals.comparison import Baseline, Comparison, Outcomes, compare
from rabbet.evals.metrics.metric import Grade, mean_score
from rabbet.evals.statistics import pass_rate, wilson
from rabbet.events import Spend
from rabbet.store.evals import CaseStatus


class Sample(Struct, frozen=True, kw_only=True):
    """One repeat of one case."""

    repeat: int
    run: str
    passed: bool
    error: Literal["run", "metric"] | None = None
    """What broke. A sample with an error has failed, and has no score."""
    reason: str | None = None
    output: Any = None
    grades: tuple[tuple[str, Grade], ...] = ()
    spend: Spend = Spend()
    """The target's and the metrics'."""
    duration: float = 0.0
    """The target's alone, in milliseconds."""

    @property
    def status(self) -> CaseStatus:
        return "passed" if self.passed else "failed"

    @property
    def score(self) -> float | None:
        return None if self.error else mean_score(grade.score for _, grade in self.grades)

    def to_dict(self) -> dict[str, Any]:
        grades = [
            _present(name=name, passed=grade.passed, score=grade.score, reason=grade.reason)
            for name, grade in self.grades
        ]
        return _present(
            repeat=self.repeat,
            run=self.run,
            status=self.status,
            error=self.error,
            score=self.score,
            reason=self.reason,
            output=self.output,
            metrics=grades,
            **_used(self.spend, self.duration),
        )


class CaseResult(Struct, frozen=True, kw_only=True):
    """A case passes if each of its samples does. A skipped one has none."""

    name: str
    input: Any
    expect: Any = None
    skip: str | None = None
    samples: Sequence[Sample] = ()

    @property
    def passes(self) -> int:
        return sum(sample.passed for sample in self.samples)

    @property
    def status(self) -> CaseStatus:
        if self.skip:
            return "skipped"
        return "passed" if self.passes == len(self.samples) else "failed"

    @property
    def errored(self) -> bool:
        return any(sample.error for sample in self.samples)

    @property
    def flaky(self) -> bool:
        return self.passes > 0 and any(
            not sample.passed and sample.error != "metric" for sample in self.samples
        )

    @property
    def label(self) -> str:
        """The one word that says most about it."""
        return "error" if self.errored else "flaky" if self.flaky else self.status

    @property
    def telling(self) -> Sample | None:
        """The sample that explains the case best: an error, else a failure, else the first."""
        return min(self.samples, key=lambda one: (not one.error, one.passed), default=None)

    @property
    def reason(self) -> str | None:
        return self.telling.reason if self.telling else self.skip

    @property
    def score(self) -> float | None:
        return mean_score(sample.score for sample in self.samples)

    @property
    def spend(self) -> Spend:
        return sum((sample.spend for sample in self.samples), Spend())

    @property
    def duration(self) -> float:
        return sum(sample.duration for sample in self.samples)

    def to_dict(self) -> dict[str, Any]:
        return _present(
            name=self.name,
            status=self.status,
            errored=self.errored or None,
            flaky=self.flaky or None,
            score=self.score,
            reason=self.reason,
            run=self.telling and self.telling.run,
            input=self.input,
            expect=self.expect,
            **_used(self.spend, self.duration),
            samples=[sample.to_dict() for sample in self.samples],
        )


class Report(Struct, frozen=True, kw_only=True):
    """One suite on one model. The counts are of cases, and `failed` includes `errored`."""

    id: str
    suite: str
    target: str
    model: str
    repeat: int
    cases: Sequence[CaseResult]
    """If it was interrupted, those that had a sample by then."""
    duration: float = 0.0
    interrupted: bool = False
    min_pass_rate: float | None = None
    comparison: Comparison | None = None
    """With the baseline."""

    @property
    def passed(self) -> int:
        return sum(case.status == "passed" for case in self.cases)

    @property
    def failed(self) -> int:
        return sum(case.status == "failed" for case in self.cases)

    @property
    def errored(self) -> int:
        return sum(case.errored for case in self.cases)

    @property
    def skipped(self) -> int:
        return sum(case.status == "skipped" for case in self.cases)

    @property
    def flaky(self) -> list[str]:
        return [case.name for case in self.cases if case.flaky]

    @property
    def pass_rate(self) -> float | None:
        """The mean of each case's share of passes, errors included. None if no case ran."""
        return pass_rate((case.passes, len(case.samples)) for case in self.cases)

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.pass_rate or 0.0, self.passed + self.failed)

    @property
    def spend(self) -> Spend:
        return sum((case.spend for case in self.cases), Spend())

    @property
    def outcomes(self) -> Outcomes:
        return {
            (case.name, sample.repeat): sample.passed
            for case in self.cases
            for sample in case.samples
            if sample.error != "metric"
        }

    def as_baseline(self) -> Baseline:
        return Baseline(self.id, self.model, self.outcomes)

    def compared_with(self, other: "Report") -> Comparison:
        return compare(self.outcomes, other.as_baseline())

    @property
    def shortfall(self) -> str | None:
        """Why it is not `ok`. A minimum rate or a baseline takes the place of "no case fails"."""
        least, compared = self.min_pass_rate, self.comparison
        if self.interrupted:
            return "it was interrupted"
        if least is not None and (self.pass_rate or 0) < least:
            return f"the pass rate is under the minimum of {least * 100:g}%"
        if compared and compared.verdict == "worse":
            return "it is worse than the baseline"
        if self.failed and least is None and not (compared and compared.cases):
            return f"{self.failed} of {self.passed + self.failed} cases failed"
        return None

    @property
    def ok(self) -> bool:
        return self.shortfall is None

    def to_dict(self) -> dict[str, Any]:
        return {
            "suite": self.suite,
            "id": self.id,
            "target": self.target,
            "model": self.model,
            "ok": self.ok,
            "passed": self.passed,
            "failed": self.failed,
            "errored": self.errored,
            "skipped": self.skipped,
            "passRate": self.pass_rate,
            "interval": list(self.interval),
            "repeat": self.repeat,
            "flaky": self.flaky,
            **_present(
                minPassRate=self.min_pass_rate,
                baseline=self.comparison and self.comparison.to_dict(),
                interrupted=self.interrupted or None,
                **_used(self.spend, self.duration),
            ),
            "cases": [case.to_dict() for case in self.cases],
        }


def _used(spend: Spend, duration: float) -> dict[str, Any]:
    return {
        "tokens": spend.tokens.total,
        "cost": spend.usd,
        "costPartial": spend.partial or None,
        "duration": duration,
    }


def _present(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
