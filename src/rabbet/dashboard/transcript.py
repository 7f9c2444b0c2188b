"""What a transcript shows of a turn besides its steps, as functions for the templates."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any

from msgspec import Struct, json

from rabbet.agent.facts import AttemptLost, HandedOff, Prompted, Replied
from rabbet.durable.journal import Draft, Entry
from rabbet.durable.keys import VisitKey
from rabbet.models.messages import AssistantMessage, Media, Message
from rabbet.store import RunSummary, Store, Trace, TurnTrace
from rabbet.store.facts import StepHeard


def turns_of(trace: Trace) -> list[TurnTrace]:
    """A run's turns, without those of delegates."""
    inside = (turn for visit in trace.by_path.values() for turn in visit.turns)
    return [trace.turn] if trace.turn else list(inside)


def prompt_media(turn: TurnTrace) -> tuple[Media, ...]:
    opening = turn.entries[0].fact
    return opening.message.media if isinstance(opening, Prompted) else ()


def remembered_visit(turn: TurnTrace) -> str | None:
    """In a flow, the visit whose messages were sent ahead of this turn's."""
    opening = turn.entries[0].fact
    after = opening.after if isinstance(opening, Prompted) else None
    return after and VisitKey.parse(after).path


def setbacks(turn: TurnTrace) -> dict[int, list[tuple[str, str]]]:
    """The name and text of each retry and lost request, by how many steps came before it."""
    found, steps = defaultdict(list), 0
    for entry in turn.entries[1:]:
        match fact := entry.fact:
            case Replied() | StepHeard():
                steps += 1
            case Prompted():
                found[steps].append(("Told to retry", fact.message.text))
            case AttemptLost():
                found[steps].append(("Failover" if fact.failover else "Lost request", fact.reason))
    return found


def reply_of(turn: TurnTrace, iteration: int) -> AssistantMessage:
    """A step's whole reply. A recording of format 1 has only what the step has."""
    return turn.exchanges[iteration - 1].replied.message if turn.exchanges else AssistantMessage()


def result_media(turn: TurnTrace, iteration: int, call: int) -> tuple[Media, ...]:
    return turn.exchanges[iteration - 1].ending(call).media if turn.exchanges else ()


async def drafts_of(store: Store, run: RunSummary) -> list[Draft]:
    return await store._drafts(run.run) if run.status == "running" else []


def being_written(turn: TurnTrace, drafts: Iterable[Draft]) -> list[Draft]:
    """The turn's reply in flight. A draft stays in the store for a moment after its reply ends."""
    ends = (entry.seq for entry in reversed(turn.entries) if entry.fact.ends_reply)
    last = next(ends, 0)
    return [each for each in drafts if each.key == turn.key and each.after >= last]


def models_that_answered(turns: Iterable[TurnTrace]) -> list[str]:
    """With those of their delegates."""
    models: list[str] = []
    for turn in turns:
        models += _models_in(turn.entries)
        if turn.delegates:
            models += models_that_answered(turn.delegates)
    return list(dict.fromkeys(models))


def first_agents_models(turn: TurnTrace) -> list[str]:
    """Those that answered before any hand-off."""
    own = takewhile(lambda entry: not isinstance(entry.fact, HandedOff), turn.entries)
    return list(dict.fromkeys(_models_in(own)))


def _models_in(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        if isinstance(fact := entry.fact, Replied):
            yield f"{fact.usage.provider}/{fact.usage.model}"
        elif isinstance(fact, StepHeard):
            yield fact.step.model


def as_written(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Messages as data to read, without the bytes of media and what only a provider understands."""
    return [
        {name: part for name, part in as_data(each).items() if name not in ("media", "native")}
        for each in messages
    ]


def as_data(struct: Struct) -> dict[str, Any]:
    data: dict[str, Any] = json.decode(json.encode(struct))
    return data


def is_web_address(url: str) -> bool:
    return url.lower().startswith(("https://", "http://"))


FUNCTIONS: list[Callable[..., Any]] = [
    prompt_media,
    remembered_visit,
    setbacks,
    reply_of,
    being_written,
    result_media,
    first_agents_models,
    as_written,
    as_data,
    is_web_address,
]
