"""From a person's answer to an `ask` node's output."""

from typing import Any

from rabbet.durable.questions import Question, labels
from rabbet.durable.walk import Failed, Ok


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
