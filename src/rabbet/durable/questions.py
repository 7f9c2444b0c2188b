"""What a run asks a person, and checking the answer."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

_YES_OR_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


class Option(Struct, frozen=True, omit_defaults=True):
    """One of the answers that a question offers."""

    label: str
    description: str | None = None


class Question(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a person is asked. The answer is a boolean if `confirm`, and else a string.

    Attributes:
        question: The question's text.
        header: A short title to show above it.
        options: The answers to choose from. With none, any text will do.
        confirm: Whether it asks for a yes or a no.
        default: The answer that is taken if nobody gives one.
    """

    question: str
    header: str | None = None
    options: tuple[Option, ...] = ()
    custom: bool = False
    """Whether an answer that is none of the options will do."""
    confirm: bool = False
    enough: str | None = None
    """The label of the answer that means "go on without one"."""
    default: str | bool | None = None
    material: str = ""
    """What the person should read before answering, as Markdown."""


Asker = Callable[[Question], str | bool | Awaitable[str | bool | None] | None]
"""Answers with a label, a text or a boolean, by the question's form. None declines it."""


def yes_or_no(answer: object) -> bool:
    if isinstance(answer, bool):
        return answer
    if (meant := _YES_OR_NO.get(str(answer).strip().lower())) is None:
        raise ValueError(f"answer yes or no, not {answer!r}")
    return meant


def labels(question: Question) -> list[str]:
    return [*(option.label for option in question.options), *filter(None, [question.enough])]


def checked_answer(question: Question, answer: object) -> str | bool:
    """The answer as it is recorded. Raises `ValueError`, with the choices, if it will not do."""
    if question.confirm:
        return yes_or_no(answer)
    if not isinstance(answer, str):
        raise ValueError(f"the answer must be text, not {answer!r}")
    choices = labels(question)
    if answer in choices:
        return answer
    alike = [label for label in choices if label.casefold() == answer.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    if choices and not (question.custom and answer.strip()):
        raise ValueError(f"answer one of {', '.join(map(repr, choices))}, not {answer!r}")
    return answer
