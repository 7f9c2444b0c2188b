"""The `Metric` interface, and the ways to make one metric of several."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

from msgspec import Struct

from rabbet.evals.matching import text_of
from rabbet.events import Spend, ToolCall
from rabbet.tools.threads import off_loop
from rabbet.values import ValueType, as_json


class Trial(Struct, frozen=True, kw_only=True):
    """What the target did with one case."""

    input: Any
    expect: Any = None
    output: Any
    """Of the agent's output type; a flow's is JSON data."""
    calls: tuple[ToolCall, ...] = ()
    spend: Spend = Spend()
    duration: float = 0.0
    """In milliseconds."""

    @property
    def data(self) -> Any:
        return as_json(self.output)

    @property
    def text(self) -> str:
        """The output's text, or a typed output's JSON."""
        return text_of(self.data)


class Grade(Struct, frozen=True):
    passed: bool
    reason: str | None = None
    score: float | None = None
    """From 0 to 1. Only a graded metric gives one."""


class Metric:
    """Override `grade`. An exception in it makes the case an error, which has no score."""

    name = "metric"
    reads_expect = False

    async def grade(self, trial: Trial) -> Grade:
        raise NotImplementedError

    def problems(self, output: ValueType | None) -> Iterable[str]:
        """Why it cannot grade outputs of this type. None is a type that is not known."""
        return ()

    def expect_problems(self, expect: Any, output: ValueType | None) -> Iterable[str]:
        """Why it cannot grade a case with this `expect`."""
        return ()

    async def prepare(self) -> None:
        """Called before the first case. Raises `ModelUnavailable` if it could grade none."""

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
    if isinstance(given, Metric):
        return given
    if not callable(given):
        raise TypeError(f"{given!r} is no metric: give one of rabbet.evals, or a function")
    return function(given)


def verdict(failures: Iterable[str]) -> Grade:
    reason = "; ".join(failures)
    return Grade(not reason, reason or None)


def scored(score: float, threshold: float, why: str = "") -> Grade:
    passed = score >= threshold
    reason = f"scored {score:.2f}" + ("" if passed else f", under {threshold:g}")
    return Grade(passed, f"{reason}: {why}" if why else reason, score)


def fraction(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}")
    return float(value)


def mean_score(scores: Iterable[float | None]) -> float | None:
    given = [score for score in scores if score is not None]
    return sum(given) / len(given) if given else None


class function(Metric):
    """Any function of the `Trial`, sync or async. It returns a boolean, a score or a `Grade`."""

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
        if type(given).__name__ == "bool":  # NumPy's too.
            return verdict([] if given else ["returned False"])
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
    settled_by: bool

    async def grade(self, trial: Trial) -> Grade:
        """Stops at the part that settles it, so that a cheap check can spare a judge."""
        grades = []
        for part in self.parts:
            grades.append(await part.grade(trial))
            if grades[-1].passed == self.settled_by:
                break
        passed = grades[-1].passed
        reasons = (grade.reason for grade in grades if grade.reason and grade.passed == passed)
        return Grade(passed, "; ".join(reasons) or None, mean_score(g.score for g in grades))


class _All(_Junction):
    word, settled_by = "all", False


class _Any(_Junction):
    word, settled_by = "any", True


class _Not(_Composite):
    word = "not"

    async def grade(self, trial: Trial) -> Grade:
        [part] = self.parts
        grade = await part.grade(trial)
        reason = f"{part.name} passed, and should not" if grade.passed else None
        return Grade(not grade.passed, reason, None if grade.score is None else 1 - grade.score)


def all_of(*metrics: MetricLike) -> Metric:
    return _All(metrics)


def any_of(*metrics: MetricLike) -> Metric:
    return _Any(metrics)
