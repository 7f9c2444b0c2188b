"""Recording what a chat's client has decided about the things that a turn waits for."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from starlette.exceptions import HTTPException

from rabbet.durable.facts import Answered, Ended, Parked, Wait
from rabbet.durable.questions import yes_or_no
from rabbet.errors import Refused
from rabbet.server.chat.events import decision_id, is_for_user
from rabbet.server.service import Service


class Decision(Struct):
    """A yes or a no, an answer to a question, or what a client's tool gave."""

    id: str
    value: Any = None
    is_refusal: bool = False
    reason: str | None = None
    is_output: bool = False
    """A client also sends back the outputs of the server's tools, and those decide nothing."""


async def decide(service: Service, run: str, decisions: Sequence[Decision]) -> int | None:
    """Gives how far the client has read the run, or None if it needs the turn from its start.

    A decision that was made before stands, so sending one twice is harmless.
    """
    asked, paused_at = await _asked_by(service, run)
    open_ids = await _open_ids(service, run)
    new: list[tuple[Wait, Decision]] = []
    for each in decisions:
        if not (wait := asked.get(each.id)):
            if not each.is_output:
                raise HTTPException(409, f"that turn of the chat never asked for {each.id!r:.80}")
        elif wait.id in open_ids and not (each.is_output and wait.kind == "approval"):
            new.append((wait, each))
    for wait, decision in new:
        try:
            await _answer(service, run, wait, decision)
        except (Refused, ValueError) as error:
            if wait.id in await _open_ids(service, run):  # Or else someone has just answered.
                raise HTTPException(422, str(error)) from None
    # If the run went on and paused again meanwhile, the client may or may not have read that.
    pauses = {seq for wait, _ in new for seq in paused_at[wait.id]}
    return pauses.pop() if len(pauses) == 1 else None


async def _asked_by(service: Service, run: str) -> tuple[dict[str, Wait], dict[str, list[int]]]:
    """The run's waits by their decisions' ids, and the entries at which it paused for each."""
    asked: dict[str, Wait] = {}
    paused_at: dict[str, list[int]] = defaultdict(list)
    unanswered: set[str] = set()
    for entry in await service.store.read_kinds(run, (Parked, Answered, Ended)):
        if isinstance(fact := entry.fact, Parked) and is_for_user(fact.wait):
            asked[decision_id(run, fact.wait)] = fact.wait
            unanswered.add(fact.wait.id)
        elif isinstance(fact, Answered):
            unanswered.discard(fact.wait)
        elif isinstance(fact, Ended) and fact.status == "waiting":
            for id in unanswered:
                paused_at[id].append(entry.seq)
    return asked, paused_at


async def _open_ids(service: Service, run: str) -> set[str]:
    return {each.wait.id for each in await service.store.waits(run)}


async def _answer(service: Service, run: str, wait: Wait, decision: Decision) -> None:
    handle, value = service.get(run), decision.value
    if wait.kind == "result" and decision.is_refusal:
        await handle.answer("fail", visit=wait.id, reason=decision.reason)
    elif wait.kind == "result":
        await handle.answer("done", visit=wait.id, result=value)
    elif wait.kind == "approval":
        is_yes = not decision.is_refusal and yes_or_no(value)
        await handle.answer(is_yes, visit=wait.id, reason=None if is_yes else decision.reason)
    elif decision.is_refusal:
        await handle.stop()
    else:
        await handle.answer(value, visit=wait.id)
