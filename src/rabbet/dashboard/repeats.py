"""The calls that a run and its reruns have made, so that a person does not repeat one unawares."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from rabbet.agent.facts import Replied
from rabbet.agent.turn import shown_arguments
from rabbet.durable.facts import Decided, Reused, ToolProposed, ToolStarted, VisitBegun, Wait
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.store import RunSummary, Store, UnknownRun
from rabbet.store.journal.usage import ANSWER_TOOLS

_KINDS: list[type[Fact]] = [VisitBegun, Reused, Replied, ToolProposed, Decided, ToolStarted]


class MadeCall(Struct, frozen=True):
    """A call that began, and so may have had its effect, however it ended."""

    run: str
    tool: str
    versions: list[Any]
    """Its arguments as asked for, and after each change. It ran with the last."""
    is_idempotent: bool = False


class Repeat(Struct, frozen=True):
    """An earlier call of the tool that an approval is for."""

    call: MadeCall
    is_same: bool


async def calls_so_far(store: Store, run: RunSummary) -> list[MadeCall]:
    """Those of the first run and all its reruns, of which `run` is one, oldest first."""
    first = run
    with suppress(UnknownRun):  # An earlier run may have been pruned.
        while first.rerun_of:
            first = await store.summary(first.rerun_of)
    related, calls = {first.run}, []
    for each in sorted(await store._runs_beginning(first.run), key=lambda each: each.started):
        if each.run in related or each.rerun_of in related:
            related.add(each.run)
            calls += await _made_by(store, each.run)
    return calls


def repeat_of(wait: Wait, run: str, made: list[MadeCall]) -> Repeat | None:
    """Another run's call with the same arguments, or else its latest call of the same tool."""
    alike = [each for each in made if each.tool == wait.tool and each.run != run]
    same = next((each for each in alike if wait.args in each.versions), None)
    return Repeat(same or alike[-1], same is not None) if alike else None


async def _made_by(store: Store, run: str) -> list[MadeCall]:
    asked: dict[tuple[str, int], tuple[str, list[Any]]] = {}
    made: list[tuple[str, MadeCall]] = []
    reused = set[str]()
    for entry in await store.read_kinds(run, _KINDS):
        match fact := entry.fact:
            case Reused():
                reused.add(fact.key)
            case VisitBegun(kind="commit" | "land"):
                made.append((fact.key, MadeCall(run, fact.kind, [None])))
            case VisitBegun(detail=detail) if (fact.key, 0) not in asked:  # A resume repeats it.
                name = detail.get("tool") or VisitKey.parse(fact.key).path
                asked[fact.key, 0] = str(name), [detail.get("args")]
            case Replied():
                for at, call in enumerate(fact.message.calls):
                    asked[fact.key, at] = call.name, [shown_arguments(call) or {}]
            case ToolProposed() | Decided() if (fact.key, fact.call) in asked:
                asked[fact.key, fact.call][1].extend([] if fact.args is None else [fact.args])
            case ToolStarted() if (fact.key, fact.call) in asked:
                made.append((fact.key, MadeCall(run, *asked[fact.key, fact.call], fact.idempotent)))
    # A reused visit has a copy of calls that another run made.
    own = (call for key, call in made if VisitKey.parse(key).visit not in reused)
    return [call for call in own if call.tool not in ANSWER_TOOLS]
