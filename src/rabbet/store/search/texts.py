"""The text of a run that a search finds, in the form in which it is compared."""

import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from rabbet.agent.facts import AttemptLost, Compacted, HandedOff, OutputChecked, Prompted, Replied
from rabbet.durable import facts
from rabbet.durable.journal import Fact
from rabbet.durable.walk import Failed, Ok
from rabbet.store.codec import plain, to_json
from rabbet.store.facts import AgentBegun, Branched, Launched, StepHeard

LONGEST_PHRASE = 500
"""Characters of a search that are compared. Passages overlap by so many, so no phrase is split."""
_PASSAGE = 8000
_AS_TYPED = {
    **dict.fromkeys([0x2018, 0x2019, 0x201A, 0x201B, 0x2039, 0x203A, 0x2032, 0x02BC], "'"),
    **dict.fromkeys([0x201C, 0x201D, 0x201E, 0x201F, 0x00AB, 0x00BB, 0x2033], '"'),
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
}
"""Apostrophes, quotation marks and dashes, each as a keyboard has it."""


def folded(text: str) -> str:
    """Without the differences that a search ignores: of case, spacing, composition and signs."""
    composed = unicodedata.normalize("NFC", plain(text).casefold())
    return " ".join(composed.translate(_AS_TYPED).split())


def passages(texts: Iterable[str]) -> list[str]:
    """A line for each text. No phrase has a line break, so none is found across two texts."""
    whole = "\n".join(filter(None, map(folded, texts)))
    return [whole[at : at + _PASSAGE + LONGEST_PHRASE] for at in range(0, len(whole), _PASSAGE)]


def texts_of(fact: Fact) -> Iterator[str]:
    for value in _values(fact):
        if isinstance(value, str):
            yield value
        elif value is not None:
            yield (written := to_json(value))
            if "\\" in written:
                yield from _escaped_in(msgspec.json.decode(written))


def _escaped_in(value: Any) -> Iterator[str]:
    """The strings that JSON does not write as they are read, as those with a quote or two lines."""
    left = [value]
    while left:
        match left.pop():
            case str(text) if "\\" in to_json(text):
                yield text
            case dict(fields):
                left += [*fields, *fields.values()]
            case list(items):
                left += items


def _values(fact: Fact) -> Iterable[Any]:
    match fact:
        case Launched(agent=agent):
            history = [message.text for message in agent.history] if agent else []
            return fact.name, fact.input, *history
        case facts.VisitBegun():
            return fact.detail.values()
        case facts.VisitDone(outcome=Ok(value=value) | Failed(message=value)):
            return [value]
        case facts.Ended(error=error) | facts.NodeLeft(error=error):
            return fact.output, error and error.message
        case facts.Parked(wait=wait):
            return wait.question and wait.question.question, wait.tool, wait.args
        case facts.Answered(value=value):
            return value if isinstance(value, str) else None, fact.args, fact.result
        case Branched():
            return [fact.branch]
    return _values_in_turn(fact)


def _values_in_turn(fact: Fact) -> Iterable[Any]:
    match fact:
        case Prompted(message=message):
            labels = [*map("=".join, fact.tags.items()), *(each.name for each in message.media)]
            return fact.agent, fact.instructions, message.text, fact.conversation, *labels
        case Replied(message=message):
            calls = [part for call in message.calls for part in (call.name, _read(call.arguments))]
            cited = [part for each in message.citations for part in (each.url, each.title)]
            return message.text, message.reasoning, *calls, *cited
        case AttemptLost():
            return [fact.reason]
        case Compacted():
            return [fact.compaction.summary]
        case HandedOff():
            return fact.agent, fact.instructions, fact.text
        case OutputChecked():
            return [fact.changed]
        case facts.Decided():
            return fact.reason, fact.args
        case facts.ToolProposed():
            return [fact.args]
        case facts.ToolEnded():
            return fact.result, fact.ends_turn
        case AgentBegun():
            return fact.agent, fact.instructions, fact.input, fact.conversation
        case StepHeard(step=step):
            calls = [part for c in step.tool_calls for part in (c.name, c.args, c.result)]
            return step.text, *calls
    return ()


def _read(arguments: str) -> Any:
    """A model may write any character as an escape, or write no JSON at all."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(arguments)
    return arguments
