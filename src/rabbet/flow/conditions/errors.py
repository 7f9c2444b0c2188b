"""What can be wrong with a condition, when it is checked and when it is read."""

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
    code: Code
    message: str
    offset: int
    """Characters from the start of the condition."""


class InvalidCondition(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n".join(problem.message for problem in self.problems)


class ConditionFailed(Exception):
    """It read a failed node's output or an absent field."""


def syntax_error(message: str, offset: int) -> InvalidCondition:
    return InvalidCondition(Problem("condition-syntax", message, offset))


def quoted(source: str) -> str:
    """A piece of a condition, fit for a one-line message."""
    shown = "".join(char if char.isprintable() else " " for char in source[:_QUOTED_LENGTH])
    return f"`{shown}…`" if len(source) > _QUOTED_LENGTH else f"`{shown}`"
