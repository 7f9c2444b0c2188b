"""A turn's events: as they come, or as the store has them."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec import Struct

from rabbet.agent import Agent
from rabbet.events import Failure
from rabbet.models import UserMessage
from rabbet.runtime.loading import Program
from rabbet.runtime.programs.agent_walk import turn_key
from rabbet.server.chat.events import Event, Finished
from rabbet.server.chat.messages import message_in
from rabbet.server.chat.reader import ChatReader
from rabbet.server.problems import as_problem
from rabbet.server.service import Service


class Turn(Struct):
    """A stored turn, for a page that loads the chat."""

    run: str
    message: UserMessage
    events: list[Event]


async def stored_turn(service: Service, program: Program, run: str) -> Turn:
    reader = reader_for(program, run, 0, partial=True)
    entries = await service.store.read(run)
    events = [event for entry in entries for event in reader.read(entry)]
    events += await _last_events(service, run, reader)
    return Turn(run, message_in(entries[0].fact), events)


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
