"""Gathers what a person must know to decide on a wait, or on a run that has stalled."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from rabbet.agent.facts import Prompted, Replied
from rabbet.agent.turn import Turn
from rabbet.dashboard.needs import Need, is_too_late
from rabbet.dashboard.playground.launching import PLAYGROUND_TAG
from rabbet.dashboard.repeats import Repeat, calls_so_far, repeat_of
from rabbet.dashboard.site import Site
from rabbet.dashboard.steering import details_taken, why_not_resume
from rabbet.durable.facts import Decided, ToolEnded, ToolPaused, ToolStarted, VisitBegun, VisitDone
from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.events import ToolCall
from rabbet.flow.check import check_snapshot
from rabbet.flow.faults import FlowFaults
from rabbet.flow.nodes import CheckedFlow
from rabbet.flow.snapshot import Snapshot
from rabbet.models.messages import Call
from rabbet.runtime.programs.flow import FlowProgram
from rabbet.runtime.replay import replay
from rabbet.runtime.takeover import StoredRun
from rabbet.store import OpenWait, RunSummary, Store, Trace, UnknownRun
from rabbet.store.views.stalled import StalledRun
from rabbet.values import load_json

MOST_CUT_OFF = 3
MOST_OF_A_RUN = 20


class CutOff(Struct, frozen=True):
    """A visit that has no end, and the call that it was making, if any."""

    visit: str
    tool: str | None = None
    args: Any = None


class Card(Struct, kw_only=True):
    """A need, with what led to it. It has either `open` or `stalled`."""

    run: RunSummary
    input: Any
    open: OpenWait | None = None
    stalled: StalledRun | None = None
    details: frozenset[str] = frozenset()
    """What can go with an answer: any of `args`, `reason` and `result`."""
    items: list[Any] = []
    """The item of each map that the visit is in, outermost first."""
    prompt: str = ""
    said: str = ""
    """What the model wrote along with the call."""
    earlier: list[ToolCall] = []
    """The calls of the same turn that have ended."""
    repeat: Repeat | None = None
    cut_off: list[CutOff] = []
    needs_resume: bool = False
    refusal: str | None = None
    """Why a resume would be refused, or else why the last one was."""
    can_resume: bool = True

    @property
    def is_from_playground(self) -> bool:
        return PLAYGROUND_TAG.items() <= self.run.tags.items()


class RunNeeds(Struct, frozen=True):
    """What a run's own page shows and offers. `more` counts the cards that it leaves out."""

    cards: list[Card] = []
    more: int = 0
    can_resume: bool = False
    refusal: str | None = None


async def needs_of_run(site: Site, trace: Trace, all_needs: Sequence[Need]) -> RunNeeds:
    run = trace.summary
    if not run.resumable:
        return RunNeeds()
    stalled = [each for each in all_needs if isinstance(each, StalledRun) and each.run == run.run]
    needs: list[Need] = [*stalled, *trace.waits]
    cards = await cards_for(site, needs[:MOST_OF_A_RUN])
    # A run that only waits has nothing to go on with, until it is answered or its time is up.
    is_stuck = stalled or any(map(is_too_late, trace.waits))
    if run.status in ("running", "done") or (run.status == "waiting" and not is_stuck):
        return RunNeeds(cards, len(needs) - len(cards))
    refusal = await why_not_resume(site.control, await StoredRun.find(site.store(), run.run), run)
    return RunNeeds(cards, len(needs) - len(cards), not refusal, refusal)


async def cards_for(site: Site, needs: Sequence[Need]) -> list[Card]:
    by_run: dict[str, list[Need]] = {}
    for need in needs:
        by_run.setdefault(need.run, []).append(need)
    cards: dict[int, Card] = {}
    for run, own in by_run.items():
        try:
            cards |= zip(map(id, own), await _of_run(site, run, own), strict=True)
        except UnknownRun:  # It was pruned just now.
            continue
    return [cards[id(need)] for need in needs if id(need) in cards]


async def _of_run(site: Site, run: str, needs: list[Need]) -> list[Card]:
    store = site.store()
    stored, summary = await StoredRun.find(store, run), await store.summary(run)
    in_map = any(isinstance(each, OpenWait) and "[" in each.wait.visit for each in needs)
    items = await _map_items(stored) if in_map else {}
    made = await calls_so_far(store, summary) if summary.rerun_of else []
    cards = []
    for need in needs:
        card = Card(run=summary, input=stored.launched.input, details=details_taken(site.control))
        if isinstance(need, OpenWait):
            card.open, card.needs_resume = need, is_too_late(need)
            around = reversed(VisitPath(need.wait.visit).enclosing)
            card.items = [items[path] for path in around if path in items]
            card.repeat = repeat_of(need.wait, run, made)
            if need.wait.agent:
                card.prompt, card.said, card.earlier = await _leading_to(store, need)
        else:
            card.stalled, card.needs_resume = need, True
            card.refusal = site.refusals.of(need)
            if need.cause == "interrupted":
                card.cut_off = await _cut_off(store, run)
        if card.needs_resume and (certain := await why_not_resume(site.control, stored, summary)):
            card.refusal, card.can_resume = certain, False
        cards.append(card)
    return cards


def flow_of(snapshot: Snapshot | None) -> CheckedFlow | None:
    return _checked(msgspec.json.encode(snapshot)) if snapshot else None


@lru_cache(maxsize=16)
def _checked(snapshot: bytes) -> CheckedFlow | None:
    try:
        return check_snapshot(msgspec.json.decode(snapshot, type=Snapshot))
    except FlowFaults:  # Another version of Rabbet ran it. Its visits can still be shown.
        return None


async def _map_items(stored: StoredRun) -> dict[str, Any]:
    """The journal does not name a map's items, so only a replay has them."""
    if not (flow := flow_of(stored.launched.snapshot)):
        return {}
    entries = await stored.store.read_kinds(stored.id, FlowProgram.replayed)
    return replay(flow, [entry.fact for entry in entries]).map_items


async def _leading_to(store: Store, open: OpenWait) -> tuple[str, str, list[ToolCall]]:
    """Of the turn that made the call: its prompt, the reply's text, and its calls that ended."""
    entries = await store.read_turns(open.run, open.key, [Prompted, Replied, Decided, ToolEnded])
    facts = [each.fact for each in entries]
    latest = {fact.key: fact for fact in facts if isinstance(fact, Replied)}
    callers = [
        (_arguments(call) == open.wait.args, reply)
        for reply in latest.values()
        for call in reply.message.calls
        if call.name == open.wait.tool
    ]
    # Delegates may call the same tool at once. A middleware may have changed the arguments.
    fitting = [reply for is_same, reply in callers if is_same or len(callers) == 1]
    if not fitting:
        return "", "", []
    turn = Turn(fact for fact in facts if fact.key == fitting[0].key)
    ended = [
        exchange.tool_call(index)
        for exchange in turn.exchanges
        for index, state in enumerate(exchange.states)
        if state.ended
    ]
    return next((fact.message.text for fact in turn.prompts), ""), fitting[0].message.text, ended


async def _cut_off(store: Store, run: str) -> list[CutOff]:
    """What was under way when the run's process ended."""
    unended: dict[str, VisitBegun] = {}
    for entry in await store.read_kinds(run, [VisitBegun, VisitDone]):
        if isinstance(entry.fact, VisitBegun):
            unended[entry.fact.key] = entry.fact
        else:
            unended.pop(entry.fact.key, None)
    for waiting in await store.waits(run, timers=True):
        unended.pop(waiting.key, None)
    found: list[CutOff] = []
    for visit in list(unended.values())[:MOST_CUT_OFF]:
        path = str(VisitKey.parse(visit.key).path)
        calls = [CutOff(path, *call) for call in await _unended_calls(store, run, visit.key)]
        found += calls or [CutOff(path, visit.detail.get("tool"), visit.detail.get("args"))]
    return found[:MOST_CUT_OFF]


async def _unended_calls(store: Store, run: str, visit: str) -> list[tuple[str, Any]]:
    replies: dict[str, Replied] = {}
    begun: dict[tuple[str, int], tuple[str, Any]] = {}
    for entry in await store.read_turns(run, visit, [Replied, ToolStarted, ToolEnded, ToolPaused]):
        match fact := entry.fact:
            case Replied():
                replies[fact.key] = fact
            case ToolStarted() if fact.key in replies:
                call = replies[fact.key].message.calls[fact.call]
                begun[fact.key, fact.call] = call.name, _arguments(call)
            case ToolEnded() | ToolPaused():
                begun.pop((fact.key, fact.call), None)
    return list(begun.values())


def _arguments(call: Call) -> Any:
    try:
        return load_json(call.arguments or "{}")
    except ValueError:
        return call.arguments
