"""`Chat`: one user's chat with one program. Each of its turns is a run.

The store is the record. From a client it takes only the newest message and decisions on waits.
"""

import itertools
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from msgspec import Struct
from starlette.exceptions import HTTPException

from rabbet.agent import Agent
from rabbet.durable.facts import OVER, Answered, Delivered, Ended, Parked, Resumed, Wait
from rabbet.durable.questions import yes_or_no
from rabbet.errors import Refused, StoreError
from rabbet.events import Failure, new_run_id
from rabbet.flow.faults import FlowFaults
from rabbet.models import ToolSpec, UserMessage
from rabbet.runtime.loading import Program, input_from_text
from rabbet.runtime.programs.agent_walk import turn_key
from rabbet.runtime.takeover import StoredRun
from rabbet.server.auth import Caller
from rabbet.server.chat.events import Event, Finished, decision_id, stable_id
from rabbet.server.chat.reader import ChatReader
from rabbet.server.problems import as_problem
from rabbet.server.service import Service
from rabbet.store import RunHeld, RunSummary
from rabbet.values.display import as_text

LONGEST_HISTORY = 200
"""The turns that a page which loads a chat is given."""
USER_SUFFIX = "-user"
"""In a loaded chat, a user's message has its run's id and this."""


class Decision(Struct):
    """A yes or a no, an answer to a question, or what a client's tool gave."""

    id: str
    value: Any = None
    is_refusal: bool = False
    reason: str | None = None
    must_match: bool = True
    """False for a tool's output, since a client also sends back those of the server's tools."""


class Turn(Struct):
    """A stored turn, for a page that loads the chat."""

    run: str
    message: UserMessage
    events: list[Event]


class Chat:
    def __init__(self, service: Service, caller: Caller, name: str, id: str) -> None:
        self.program = service.program(name)
        self._service = service
        self._store = service.store
        self._caller = caller
        self._id = caller.own(id)
        self._is_agent = isinstance(self.program, Agent)
        # Only an agent has conversations, so a tag holds the other programs' turns together.
        self._filter: dict[str, Any] = (
            {"conversation": self._id} if self._is_agent else {"tags": {"chat": self._id}}
        )

    async def runs(self, limit: int) -> list[RunSummary]:
        """Newest first."""
        found = await self._store.runs(name=self.program.name, limit=limit, **self._filter)
        return [run for run in found if run.resumable and self._caller.may_see(run)]

    async def latest(self) -> RunSummary | None:
        return next(iter(await self.runs(1)), None)

    async def send(
        self, id: str | None, message: UserMessage, tools: Sequence[ToolSpec], *, again: bool
    ) -> str:
        """The run that answers a message. One that is sent twice has one run, unless `again`."""
        if id and id.endswith(USER_SUFFIX) and (latest := await self.latest()):
            is_same = latest.run + USER_SUFFIX == id and await self.began(latest, message)
            if is_same and await self._serves(latest, again):
                return latest.run
        asked = self._id, self.program.name, id or new_run_id(), message.text, len(message.media)
        for attempt in itertools.count():
            run = stable_id(self._caller.user, *asked, attempt)
            if not (earlier := await self._service.find(run, self._caller)):
                break
            if await self._serves(earlier, again):
                return run
        options = {"client_tools": tools, **self._filter} if self._is_agent else {}
        tags = {**self._caller.tags, **self._filter.get("tags", {})}
        input, media = input_of(self.program, message)
        await self._service.begin(
            self.program,
            input,
            self._filter,
            shows_more=True,
            run_id=run,
            tags=tags,
            **media,
            **options,
        )
        return run

    async def _serves(self, run: RunSummary, again: bool) -> bool:
        """Whether a message that is sent again gets this run of it, which is retried if need be."""
        if run.status == "failed":
            return await self.retry(run)
        return not again or await self.has_news(run)

    async def retry(self, run: RunSummary) -> bool:
        """Go on with a turn that failed, so that what its tools did is not done again."""
        if run.status != "failed" or (run.error and run.error.kind == "blocked"):
            return False
        try:
            await self._service.resume(run.run)
        except RunHeld:
            pass
        except Refused:  # A later message has come, say.
            return False
        return True

    async def has_news(self, run: RunSummary) -> bool:
        """Whether a client that reconnects has anything to get. A run may end while none reads."""
        if run.status not in OVER or run.status == "stopped":
            return run.status != "stopped"
        marks = await self._store.read_keys(run.run, [""], [Resumed, Delivered])
        return not (marks and isinstance(marks[-1].fact, Delivered))

    async def decide(self, run: str, decisions: Sequence[Decision]) -> tuple[int, bool]:
        """Record decisions. Gives how far the client had read the run, and whether any was new.

        A decision that was made before stands, so sending one twice is harmless.
        """
        waits: dict[str, Wait] = {}
        read_up_to: dict[str, int] = {}
        answered: set[str] = set()
        for entry in await self._store.read_kinds(run, (Parked, Answered, Ended)):
            if isinstance(fact := entry.fact, Parked) and fact.wait.kind not in ("doubt", "timer"):
                waits[decision_id(run, fact.wait)] = fact.wait
            elif isinstance(fact, Answered):
                answered.add(fact.wait)
            elif isinstance(fact, Ended) and fact.status == "waiting":
                read_up_to |= {
                    wait.id: entry.seq for wait in waits.values() if wait.id not in answered
                }
        for each in decisions:
            if each.must_match and each.id not in waits:
                raise HTTPException(409, f"the chat's last turn never asked for {each.id!r:.80}")
        meant = [(waits[each.id], each) for each in decisions if each.id in waits]
        meant = [(wait, each) for wait, each in meant if each.must_match or wait.kind != "approval"]
        is_open = {each.wait.id for each in await self._store.waits(run)}
        new = [(wait, each) for wait, each in meant if wait.id in is_open]
        for wait, decision in new:
            await self._answer(run, wait, decision)
        return max((read_up_to.get(wait.id, 0) for wait, _ in meant), default=0), bool(new)

    async def _answer(self, run: str, wait: Wait, decision: Decision) -> None:
        handle, value = self._service.get(run), decision.value
        try:
            if wait.kind == "result" and decision.is_refusal:
                await handle.answer("fail", visit=wait.id, reason=decision.reason)
            elif wait.kind == "result":
                await handle.answer("done", visit=wait.id, result=value)
            elif wait.kind == "approval":
                is_yes = not decision.is_refusal and yes_or_no(value)
                await handle.answer(
                    is_yes, visit=wait.id, reason=None if is_yes else decision.reason
                )
            elif decision.is_refusal:
                await handle.stop()
            else:
                await handle.answer(value, visit=wait.id)
        except (Refused, ValueError) as error:
            if any(each.wait.id == wait.id for each in await self._store.waits(run)):
                raise HTTPException(422, str(error)) from None

    async def stop(self) -> None:
        """Stop the turn in hand, and those that queue behind it."""
        for run in await self.runs(LONGEST_HISTORY):
            if run.status not in OVER:
                with suppress(Refused):  # It has just ended.
                    await self._service.get(run.run).stop()

    async def events(self, run: str, after: int = 0) -> AsyncGenerator[list[Event], None]:
        """The turn's events as they come. Once all are sent, the turn is marked as delivered."""
        reader = reader_for(self.program, run, after, partial=True)
        async with aclosing(follow_events(self._service, run, reader)) as batches:
            async for batch in batches:
                yield batch
        if reader.ended and reader.ended.status in ("done", "failed"):
            with suppress(StoreError):  # At worst, the client is sent it again.
                await self._store.append(run, [Delivered("")], None)

    async def history(self) -> list[Turn]:
        turns = []
        for run in reversed(await self.runs(LONGEST_HISTORY)):
            reader = reader_for(self.program, run.run, 0, partial=True)
            entries = await self._store.read(run.run)
            events = [event for entry in entries for event in reader.read(entry)]
            events += await _last_events(self._service, run.run, reader)
            turns.append(Turn(run.run, _message_in(entries[0].fact), events))
        return turns

    async def began(self, run: RunSummary, message: UserMessage) -> bool:
        """Whether the run has this message's text as its input."""
        stored = await StoredRun.find(self._store, run.run)
        return _message_in(stored.launched).text == message.text


def _message_in(launched: Any) -> UserMessage:
    return UserMessage(as_text(launched.input), launched.agent.media if launched.agent else ())


def input_of(program: Program, message: UserMessage) -> tuple[Any, dict[str, Any]]:
    """A message as a program's input, and the options that carry its files."""
    if not (message.text.strip() or message.media):
        raise HTTPException(422, "the message is empty")
    if isinstance(program, Agent):
        return message.text, {"media": message.media}
    if message.media:
        raise HTTPException(422, f"{program.name} takes no images or PDFs")
    try:
        return input_from_text(program, message.text), {}
    except FlowFaults as faults:
        raise HTTPException(422, faults.faults[0].message) from None
    except ValueError as error:
        raise HTTPException(422, str(error)) from None


def reader_for(program: Program, run: str, after: int, *, partial: bool) -> ChatReader:
    only_turn = turn_key(program.name) if isinstance(program, Agent) else None
    return ChatReader(run, only_turn, after, partial=partial)


async def follow_events(
    service: Service, run: str, reader: ChatReader
) -> AsyncGenerator[list[Event], None]:
    """It always ends with `Finished`, since a client takes a stream that just ends for whole."""
    try:
        async with aclosing(service.follow(run, reader)) as batches:
            async for batch in batches:
                yield batch
        last = await _last_events(service, run, reader)
    except Exception as error:
        last = [Finished("interrupted", error=Failure("unavailable", as_problem(error).detail))]
    yield last


async def _last_events(service: Service, run: str, reader: ChatReader) -> list[Event]:
    is_waiting = reader.ended and reader.ended.status == "waiting"
    waits = await service.store.waits(run, timers=True) if is_waiting else []
    return reader.finish([each.wait for each in waits])
