"""The results of running a suite: each sample, each case, and the report that sums them up."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from rabbet.evals.comparison import Baseline, Comparison, Outcomes, compare
from rabbet.evals.metrics.metric import Grade, mean_score
from rabbet.evals.statistics import pass_rate, wilson
from rabbet.events import Spend
from rabbet.store.evals import CaseStatus


class Sample(Struct, frozen=True, kw_only=True):
    """The result of one repeat of one case.

    Attributes:
        repeat: Which repeat it is, counting from 1.
        run: The id of the target's run.
        passed: Whether the run succeeded and every metric passed.
        error: Whether the run or a metric broke. A sample with an error fails, and has no score.
        reason: Why it failed.
        output: The target's output, as JSON data.
        grades: Each metric's name and grade.
        spend: The tokens and cost of the target and the metrics together.
        duration: How long the target took, in milliseconds. The metrics are not counted.
    """

    repeat: int
    run: str
    passed: bool
    error: Literal["run", "metric"] | None = None
    reason: str | None = None
    output: Any = None
    grades: tuple[tuple[str, Grade], ...] = ()
    spend: Spend = Spend()
    duration: float = 0.0

    @property
    def status(self) -> CaseStatus:
        return "passed" if self.passed else "failed"

    @property
    def score(self) -> float | None:
        """The mean of its metrics' scores. None if no metric gave one, or after an error."""
        return None if self.error else mean_score(grade.score for _, grade in self.grades)

    def to_dict(self) -> dict[str, Any]:
        """The sample as it stands in the JSON report."""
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
    """The result of one case, which passes if all of its samples do.

    Attributes:
        name: The case's name.
        input: Its input.
        expect: What it expected.
        skip: Why it was skipped, if it was.
        samples: One for each repeat. A skipped case has none.
    """

    name: str
    input: Any
    expect: Any = None
    skip: str | None = None
    samples: Sequence[Sample] = ()

    @property
    def passes(self) -> int:
        """How many of its samples passed."""
        return sum(sample.passed for sample in self.samples)

    @property
    def status(self) -> CaseStatus:
        if self.skip:
            return "skipped"
        return "passed" if self.passes == len(self.samples) else "failed"

    @property
    def errored(self) -> bool:
        """Whether the run or a metric broke in any sample."""
        return any(sample.error for sample in self.samples)

    @property
    def flaky(self) -> bool:
        """Whether some samples passed and some failed. A broken metric does not count as either."""
        return self.passes > 0 and any(
            not sample.passed and sample.error != "metric" for sample in self.samples
        )

    @property
    def label(self) -> str:
        """Its outcome in one word: `error`, `flaky`, `passed`, `failed` or `skipped`."""
        return "error" if self.errored else "flaky" if self.flaky else self.status

    @property
    def telling(self) -> Sample | None:
        """The sample that explains the case best: an error, else a failure, else the first."""
        return min(self.samples, key=lambda one: (not one.error, one.passed), default=None)

    @property
    def reason(self) -> str | None:
        """Why it failed or was skipped."""
        return self.telling.reason if self.telling else self.skip

    @property
    def score(self) -> float | None:
        """The mean of its samples' scores, or None if none has one."""
        return mean_score(sample.score for sample in self.samples)

    @property
    def spend(self) -> Spend:
        """The tokens and cost of all its samples."""
        return sum((sample.spend for sample in self.samples), Spend())

    @property
    def duration(self) -> float:
        """The target's time over all samples, in milliseconds."""
        return sum(sample.duration for sample in self.samples)

    def to_dict(self) -> dict[str, Any]:
        """The case as it stands in the JSON report."""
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
    """The results of one suite on one model. Its counts are of cases, and not of samples.

    Attributes:
        id: The eval's id, by which it can be named as a baseline.
        suite: The suite's name.
        target: The name of the agent or flow that was tested.
        model: The model's name, or several names with commas between.
        repeat: How many samples were to be taken of each case.
        cases: The cases' results. After an interruption, those with no sample yet are left out.
        duration: How long the whole eval took, in milliseconds.
        interrupted: Whether it was stopped before the end.
        min_pass_rate: The suite's minimum pass rate, if it has one.
        comparison: How it compares with the baseline, if one was given.
    """

    id: str
    suite: str
    target: str
    model: str
    repeat: int
    cases: Sequence[CaseResult]
    duration: float = 0.0
    interrupted: bool = False
    min_pass_rate: float | None = None
    comparison: Comparison | None = None

    @property
    def passed(self) -> int:
        """How many cases passed in every sample."""
        return sum(case.status == "passed" for case in self.cases)

    @property
    def failed(self) -> int:
        """How many cases failed in any sample, including those counted in `errored`."""
        return sum(case.status == "failed" for case in self.cases)

    @property
    def errored(self) -> int:
        """How many cases had a run or a metric break."""
        return sum(case.errored for case in self.cases)

    @property
    def skipped(self) -> int:
        """How many cases were skipped."""
        return sum(case.status == "skipped" for case in self.cases)

    @property
    def flaky(self) -> list[str]:
        """The names of the cases that passed in some samples and failed in others."""
        return [case.name for case in self.cases if case.flaky]

    @property
    def pass_rate(self) -> float | None:
        """The mean of each case's share of passes, errors included. None if no case ran."""
        return pass_rate((case.passes, len(case.samples)) for case in self.cases)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson confidence interval of the pass rate."""
        return wilson(self.pass_rate or 0.0, self.passed + self.failed)

    @property
    def spend(self) -> Spend:
        """The tokens and cost of all samples, metrics included."""
        return sum((case.spend for case in self.cases), Spend())

    @property
    def outcomes(self) -> Outcomes:
        """Whether each (case, repeat) passed, leaving out samples in which a metric broke."""
        return {
            (case.name, sample.repeat): sample.passed
            for case in self.cases
            for sample in case.samples
            if sample.error != "metric"
        }

    @property
    def ungraded(self) -> list[str]:
        """A case's name for each sample in which a metric broke."""
        return [case.name for case in self.cases for each in case.samples if each.error == "metric"]

    def as_baseline(self) -> Baseline:
        """This report, reduced to what a comparison needs."""
        return Baseline(self.id, self.model, self.outcomes, self.interrupted)

    def compared_with(self, other: "Report") -> Comparison:
        """Test whether this report is better or worse than another, on the cases that both have.

        Args:
            other: The report to use as the baseline.
        """
        return compare(self.outcomes, other.as_baseline(), self.ungraded)

    @property
    def shortfall(self) -> str | None:
        """Why the report is not `ok`, or None if it is.

        By default any failed case is a reason. A minimum pass rate or a baseline replaces that
        rule.
        """
        least, compared = self.min_pass_rate, self.comparison
        if self.interrupted:
            return "it was interrupted"
        if least is not None and (self.pass_rate or 0) < least:
            return f"the pass rate is under the minimum of {least * 100:g}%"
        if compared and compared.verdict == "worse":
            return "it is worse than the baseline"
        if self.failed and least is None and not (compared and compared.cases):
            return f"{self.failed} of {self.passed + self.failed} cases failed"
        if compared and compared.doubtful:
            return "a metric broke on so many samples that it may be worse than the baseline"
        return None

    @property
    def ok(self) -> bool:
        """Whether the suite passed as a whole. If not, `shortfall` says why."""
        return self.shortfall is None

    def to_dict(self) -> dict[str, Any]:
        """The report as the JSON data that `rabbet eval --json` prints."""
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
