"""Pass-or-fail metrics on the target's output."""

import re
from collections.abc import Iterator
from typing import Any

from rabbet.evals.matching import differences, text_of, why_impossible
from rabbet.evals.metrics.metric import Grade, Metric, Trial, pass_unless
from rabbet.evals.searching import stands_in
from rabbet.evals.typed_data import TimeText, marked_data, plain_data
from rabbet.flow.conditions import Condition, ConditionFailed, InvalidCondition, compile_condition
from rabbet.flow.conditions.check import Checker
from rabbet.flow.conditions.parse import parse
from rabbet.flow.conditions.tokens import tokens
from rabbet.tables.text import comparable, folded, preview
from rabbet.values import ValueType, describe, nearest
from rabbet.values.refining import map_parts
from rabbet.values.types import DateTimeType, ObjectType, TextType


class ValueMetric(Metric):
    """A metric that compares the output with its own value or, if it has none, with `expect`."""

    def __init__(self, value: Any = None) -> None:
        self._value = plain_data(value)
        self._typed = value
        self.reads_expect = value is None

    def wanted(self, trial: Trial) -> Any:
        """The value to compare the output with.

        Args:
            trial: The trial, whose `expect` is used if the metric has no value of its own.
        """
        return trial.expect if self.reads_expect else plain_data(self._typed, trial.output_type)

    def unusable(self, value: Any, output: ValueType | None) -> str | None:
        """Why the metric cannot compare outputs with a value, or None if it can.

        Args:
            value: The metric's own value, or a case's `expect`.
            output: The target's output type, or None if that is not known.
        """
        return None

    def problems(self, output: ValueType | None) -> Iterator[str]:
        if not self.reads_expect and (why := self.unusable(self._value, output)):
            yield why

    def expect_problems(self, expect: Any, output: ValueType | None) -> Iterator[str]:
        if not self.reads_expect:
            return
        if expect is None:
            yield f"`{self.name}` has nothing to compare with: give the case an `expect`"
        elif why := self.unusable(expect, output):
            yield why


class exact(ValueMetric):
    """Passes if the whole output equals the value. Space around a text does not count.

    Args:
        value: The expected output. By default it is the case's `expect`.
        ignore_case: Whether upper and lower case count as equal.
    """

    name = "exact"
    whole = True

    def __init__(self, value: Any = None, *, ignore_case: bool = False) -> None:
        super().__init__(value)
        self._ignore_case = ignore_case

    def unusable(self, value: Any, output: ValueType | None) -> str | None:
        return why_impossible(value, output, whole=self.whole)

    async def grade(self, trial: Trial) -> Grade:
        wanted, data = self.wanted(trial), marked_data(trial.output, trial.output_type)
        if trial.value_type:  # A flow's datetimes are known only by its type.
            data = map_parts(data, trial.value_type, DateTimeType, lambda text, _: TimeText(text))
        return pass_unless(
            differences(wanted, data, whole=self.whole, ignore_case=self._ignore_case)
        )


class as_expected(exact):
    """The comparison for an `expect` that no metric reads: equal text, or equal given fields."""

    name = "expect"
    whole = False


class fields(as_expected):
    """Passes if the output has the same values as the case's `expect` in some of its fields.

    Args:
        *names: The fields to compare. By default, all those that `expect` gives.
        ignore_case: Whether upper and lower case count as equal.
    """

    name = "fields"

    def __init__(self, *names: str, ignore_case: bool = False) -> None:
        super().__init__(ignore_case=ignore_case)
        self._names = names

    def wanted(self, trial: Trial) -> Any:
        given = trial.expect
        return {name: given[name] for name in self._names or given if name in given}

    def problems(self, output: ValueType | None) -> Iterator[str]:
        if isinstance(output, ObjectType):
            for name in self._names:
                if name not in output.fields:
                    meant = nearest(name, output.fields)
                    cure = f"did you mean `{meant}`?" if meant else f"it is {describe(output)}"
                    yield f"the output has no field `{name}`; {cure}"
        elif output is not None:
            yield f"the output is {describe(output)}, which has no fields: use `exact`"

    def unusable(self, value: Any, output: ValueType | None) -> str | None:
        if not isinstance(value, dict):
            return f"`fields` needs values by field, not {preview(value)}"
        if self._names and value.keys().isdisjoint(self._names):
            return f"`fields` has nothing to compare with: expect {' or '.join(self._names)}"
        return super().unusable(value, output)


class contains(ValueMetric):
    """Passes if the output's text contains some text. A typed output's text is its JSON.

    A number in `expect` is not found inside another: 42 is not in "142".

    Args:
        value: The text to find, or a list of texts that must all be there. By default it is the
            case's `expect`.
        ignore_case: Whether upper and lower case count as equal.
    """

    name = "contains"

    def __init__(self, value: str | list[str] | None = None, *, ignore_case: bool = False) -> None:
        super().__init__(value)
        self._ignore_case = ignore_case

    def unusable(self, value: Any, output: ValueType | None) -> str | None:
        texts = _listed(value)
        if not texts or any(
            isinstance(t, dict | list | None) or not text_of(t).strip() for t in texts
        ):
            return f"`contains` needs text to look for, not {preview(value)}"
        return None

    async def grade(self, trial: Trial) -> Grade:
        text = f" {comparable(trial.text, self._ignore_case)} "
        return pass_unless(
            f"{preview(wanted)} is not in {preview(trial.data)}"
            for wanted in _listed(self.wanted(trial))
            if not self._is_in(text, wanted)
        )

    def _is_in(self, text: str, wanted: Any) -> bool:
        sought = folded(text_of(wanted), self._ignore_case)
        # The spaces of `contains(" no ")` are meant, and those around an `expect` are not.
        return stands_in(text, sought.strip()) if self.reads_expect else sought.strip("\n") in text


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class regex(ValueMetric):
    """Passes if a regular expression matches somewhere in the output's text.

    Args:
        value: The pattern, in Python's syntax. By default it is the case's `expect`.
        ignore_case: Whether upper and lower case count as equal.
    """

    name = "regex"

    def __init__(self, value: str | None = None, *, ignore_case: bool = False) -> None:
        super().__init__(value)
        self._flags = re.IGNORECASE if ignore_case else re.NOFLAG

    def unusable(self, value: Any, output: ValueType | None) -> str | None:
        if value == "":
            return "an empty regular expression matches any answer: give a pattern"
        try:
            re.compile(value)
        except (re.error, TypeError, OverflowError, RecursionError) as error:
            return f"{preview(value)} is no regular expression: {error}"
        return None

    async def grade(self, trial: Trial) -> Grade:
        pattern = self.wanted(trial)
        found = re.search(folded(pattern), comparable(trial.text), self._flags)
        return pass_unless([] if found else [f"/{pattern}/ does not match {preview(trial.data)}"])


class condition(Metric):
    """Passes if a condition is true of the typed output.

    Args:
        source: A condition as a flow would write it, which can read `output` and `expect`. An
            example is `output.total <= expect.total`.
    """

    name = "condition"

    def __init__(self, source: str) -> None:
        try:
            self._condition = Condition(source, parse(source))
        except InvalidCondition as invalid:
            raise ValueError(str(invalid)) from None
        self.reads_expect = any(token.text == "expect" for token in tokens(source))

    def problems(self, output: ValueType | None) -> Iterator[str]:
        if isinstance(output, TextType):
            yield "a condition cannot read untyped text: use `contains` or `regex`"
        elif output is not None:
            visible = {"output": output, "expect": output}
            try:
                compile_condition(self._condition.source, visible.get, visible.keys)
            except InvalidCondition as invalid:
                # A flow must not branch on a model's free text, but a test may well compare it.
                yield from (
                    p.message for p in invalid.problems if p.code != "condition-free-string"
                )

    def expect_problems(self, expect: Any, output: ValueType | None) -> Iterator[str]:
        if self.reads_expect:
            if expect is None:
                yield "the condition reads `expect`: give the case one"
            elif why := why_impossible(expect, output, whole=False):
                yield why

    def _typed(self, output: ValueType | None) -> Condition:
        """Only the output's type tells that 3 is a `number`, or that a string is a date."""
        source, tree = self._condition.source, self._condition.tree
        checker = Checker(source, lambda _: output, tuple)
        checker.test(tree, {})
        return Condition(source, tree, checker.types)

    async def grade(self, trial: Trial) -> Grade:
        output = marked_data(trial.output, trial.output_type)
        try:
            holds = self._typed(trial.value_type).holds({"output": output, "expect": trial.expect})
        except ConditionFailed as absent:
            # This says nothing of the answer, and `not` would turn a failure into a pass.
            if str(absent).startswith(("`expect", "it needs more than")):
                raise
            return Grade(False, str(absent))
        return pass_unless(
            [] if holds else [f"`{self._condition.source}` is false of {preview(trial.data)}"]
        )
