"""From a person's answer to an `ask` node's output."""

from typing import Any

from rabbet.flow.walk.visits import Failed, Ok, Question

_YES_OR_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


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


def answered(question: Question, answer: str | bool | None) -> Ok | Failed:
    """The outcome of a checked answer. None declines the question."""
    if question.enough is not None and answer in (None, question.enough):
        return Ok({"answered": False})
    if answer is None:
        return Failed("stopped", "the question was declined")
    if question.confirm:
        return Ok({"yes": answer})
    if not (question.options or question.custom):
        return Ok(answer)
    output: dict[str, Any] = {"answered": True, "answer": answer}
    if question.custom:
        output["custom"] = answer not in labels(question)
    return Ok(output)


def fallback(question: Question, failure: Failed) -> Ok | None:
    """What stands in for an answer with nobody there, or when time is up."""
    if failure.kind not in ("nobody", "timeout"):
        return None
    outcome = answered(question, question.default)
    return outcome if isinstance(outcome, Ok) else None
