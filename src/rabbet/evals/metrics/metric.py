"""The `Metric` base class, what a metric takes and returns, and ways to combine metrics."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

from msgspec import Struct

from rabbet.evals.matching import text_of
from rabbet.evals.typed_data import plain_data
from rabbet.events import Spend, ToolCall
from rabbet.tools.threads import off_loop
from rabbet.values import ValueType


class Trial(Struct, frozen=True, kw_only=True):
    """What the target did with one case, which is what a metric grades.

    Attributes:
        input: The case's input.
        expect: The case's `expect`, or None.
        output: What the target returned. An agent's has its output type, and a flow's is JSON data.
        calls: The tool calls that the target's models made.
        spend: The target's tokens and cost.
        duration: How long the target took, in milliseconds.
        output_type: The Python type that the target declares for its output, if it has one.
        value_type: The flow type of the output, if it has one.
    """

    input: Any
    expect: Any = None
    output: Any
    calls: tuple[ToolCall, ...] = ()
    spend: Spend = Spend()
    duration: float = 0.0
    output_type: Any = None
    value_type: ValueType | None = None

    @property
    def data(self) -> Any:
        """The output as JSON data. Where a union's classes are alike, `type` names the class."""
        return plain_data(self.output, self.output_type)

    @property
    def text(self) -> str:
        """The output's text, or a typed output's JSON."""
        return text_of(self.data)


class Grade(Struct, frozen=True):
    """One metric's judgement of one trial.

    Attributes:
        passed: Whether the trial passed this metric.
        reason: Why, in words for the report.
        score: A score from 0 to 1. A metric that only passes or fails gives none.
    """

    passed: bool
    reason: str | None = None
    score: float | None = None


class Metric:
    """The base class of metrics. A subclass overrides `grade`, and may override the checks.

    Metrics can be combined as `a & b`, `a | b` and `~a`.

    Attributes:
        name: What reports call the metric.
        reads_expect: Whether it uses the case's `expect`. If no metric of a case does, the output
            is also compared with `expect` directly.
    """

    name = "metric"
    reads_expect = False

    async def grade(self, trial: Trial) -> Grade:
        """Grade one trial. An exception here makes the case an error, which has no score.

        Args:
            trial: What the target did with the case.
        """
        raise NotImplementedError

    def problems(self, output: ValueType | None) -> Iterable[str]:
        """The reasons why this metric cannot grade the target. It is asked when a suite is made.

        Args:
            output: The target's output type, or None if that is not known.
        """
        return ()

    def expect_problems(self, expect: Any, output: ValueType | None) -> Iterable[str]:
        """The reasons why this metric cannot grade a case. It is asked when a suite is made.

        Args:
            expect: The case's `expect`, or None.
            output: The target's output type, or None if that is not known.
        """
        return ()

    async def prepare(self) -> None:
        """Get ready before the first case. Raise `ModelUnavailable` if no case could be graded."""

    def __and__(self, other: MetricLike) -> Metric:
        return all_of(self, other)

    def __or__(self, other: MetricLike) -> Metric:
        return any_of(self, other)

    def __invert__(self) -> Metric:
        return _Not([self])

    def __repr__(self) -> str:
        return f"<Metric {self.name}>"


MetricLike = Metric | Callable[[Trial], Any]


def as_metric(given: MetricLike) -> Metric:
    """Wrap a plain function as a metric. A `Metric` is returned as it is."""
    if isinstance(given, Metric):
        return given
    if not callable(given):
        raise TypeError(f"{given!r} is no metric: give one of rabbet.evals, or a function")
    return function(given)


def pass_unless(failures: Iterable[str]) -> Grade:
    """A grade that passes if there are no failures, and otherwise has them as its reason."""
    reason = "; ".join(failures)
    return Grade(not reason, reason or None)


def scored(score: float, threshold: float, why: str = "") -> Grade:
    """A grade that passes if the score reaches the threshold."""
    passed = score >= threshold
    reason = f"scored {score:.2f}" + ("" if passed else f", under {threshold:g}")
    return Grade(passed, f"{reason}: {why}" if why else reason, score)


def fraction(name: str, value: float) -> float:
    """Return the value, or raise `ValueError` with its `name` if it is not from 0 to 1."""
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")
    return float(value)


def mean_score(scores: Iterable[float | None]) -> float | None:
    given = [score for score in scores if score is not None]
    return sum(given) / len(given) if given else None


class function(Metric):
    """Makes a metric of a function. A plain function in a list of metrics is wrapped in this.

    Args:
        grader: A function of the `Trial`, sync or async. It returns a boolean, a score from 0 to 1,
            or a `Grade`.
        threshold: The lowest score that passes, if the function returns a score.
    """

    reads_expect = True

    def __init__(self, grader: Callable[[Trial], Any], *, threshold: float = 0.5) -> None:
        self.name = getattr(grader, "__name__", "function").strip("<>")
        self._grader = grader
        self._threshold = fraction("threshold", threshold)

    async def grade(self, trial: Trial) -> Grade:
        given = await off_loop(self._grader, trial)
        if inspect.isawaitable(given):
            given = await given
        if isinstance(given, Grade):
            score = None if given.score is None else fraction("a score", given.score)
            return Grade(bool(given.passed), given.reason and str(given.reason), score)
        if type(given).__name__ == "bool":  # By name, so that NumPy's bool counts too.
            return pass_unless([] if given else ["returned False"])
        if isinstance(given, Real):
            return scored(fraction("a score", float(given)), self._threshold)
        raise TypeError(f"it returned {given!r:.80}: return True, False, a score or a Grade")


class _Composite(Metric):
    word: str

    def __init__(self, parts: Sequence[MetricLike]) -> None:
        if not parts:
            raise ValueError(f"`{self.word}` needs at least one metric")
        self.parts = [as_metric(part) for part in parts]
        self.name = f"{self.word}({', '.join(part.name for part in self.parts)})"
        self.reads_expect = any(part.reads_expect for part in self.parts)

    def problems(self, output: ValueType | None) -> Iterator[str]:
        for part in self.parts:
            yield from part.problems(output)

    def expect_problems(self, expect: Any, output: ValueType | None) -> Iterator[str]:
        for part in self.parts:
            yield from part.expect_problems(expect, output)

    async def prepare(self) -> None:
        for part in self.parts:
            await part.prepare()


class _Junction(_Composite):
    decided_by: bool

    async def grade(self, trial: Trial) -> Grade:
        """Stop at the first part that decides the result, so a cheap check can save a judge."""
        grades = []
        for part in self.parts:
            grades.append(await part.grade(trial))
            if grades[-1].passed == self.decided_by:
                break
        passed = grades[-1].passed
        reasons = (grade.reason for grade in grades if grade.reason and grade.passed == passed)
        return Grade(passed, "; ".join(reasons) or None, mean_score(g.score for g in grades))


class _All(_Junction):
    word, decided_by = "all", False


class _Any(_Junction):
    word, decided_by = "any", True


class _Not(_Composite):
    word = "not"

    async def grade(self, trial: Trial) -> Grade:
        [part] = self.parts
        grade = await part.grade(trial)
        reason = f"{part.name} passed, and should not" if grade.passed else None
        return Grade(not grade.passed, reason, None if grade.score is None else 1 - grade.score)


def all_of(*metrics: MetricLike) -> Metric:
    """A metric that passes if all of these do, like `a & b`. It stops at the first that fails.

    Args:
        *metrics: One or more metrics, or functions of the `Trial`.
    """
    return _All(metrics)


def any_of(*metrics: MetricLike) -> Metric:
    """A metric that passes if any of these does, like `a | b`. It stops at the first that passes.

    Args:
        *metrics: One or more metrics, or functions of the `Trial`.
    """
    return _Any(metrics)
