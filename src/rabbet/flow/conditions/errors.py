"""The errors that checking and evaluating a condition can raise."""

from typing import Literal

from msgspec import Struct

Code = Literal[
    "condition-syntax",
    "condition-unknown-address",
    "condition-type",
    "condition-enum-value",
    "condition-free-string",
    "too-large",
]

_QUOTED_LENGTH = 80


class Problem(Struct, frozen=True):
    """One mistake in a condition."""

    code: Code
    """The code of the fault that it becomes."""
    message: str
    """What is wrong, and how to fix it."""
    offset: int
    """Where it is, in characters from the start of the condition."""


class InvalidCondition(Exception):
    """A condition cannot be parsed, or its types are wrong.

    Args:
        *problems: The mistakes, which are kept as the list `problems`.
    """

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n".join(problem.message for problem in self.problems)


class ConditionFailed(Exception):
    """A condition has no value, as when it reads a failed node's output or an absent field."""


class NoValue(ConditionFailed):
    """A part has no value. Unlike a limit on cost, the other side of `&&` or `||` can hide it."""


def syntax_error(message: str, offset: int) -> InvalidCondition:
    return InvalidCondition(Problem("condition-syntax", message, offset))


def quoted(source: str) -> str:
    """Put text in backticks for a message, shortened and on one line."""
    shown = "".join(char if char.isprintable() else " " for char in source[:_QUOTED_LENGTH])
    return f"`{shown}…`" if len(source) > _QUOTED_LENGTH else f"`{shown}`"
