"""`RunHandle`: a caller's way to a run that a `Runtime` owns."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from typing import Any, Generic, Self, Unpack

from rabbet.arguments import check_options
from rabbet.durable.approvals import Approve, Deny
from rabbet.durable.result import Output, Run
from rabbet.runtime.answers import Answer, record_answer
from rabbet.runtime.control import ResumeOptions
from rabbet.runtime.stopping import stop
from rabbet.runtime.stream import RunChunk, StreamReader
from rabbet.runtime.supervisor import Driving, Supervisor
from rabbet.runtime.takeover import StoredRun
from rabbet.store import RunHeld
from rabbet.store.watcher import POLL_SECONDS


class RunHandle(Generic[Output]):
    """Get one from `Runtime.start` or `Runtime.get`. Dropping it does nothing to the run.

    Args:
        supervisor: The inside of its `Runtime`.
        id: The run's id.
    """

    def __init__(self, supervisor: Supervisor, id: str) -> None:
        self.id = id
        self._supervisor = supervisor
        self._store = supervisor.store

    def __repr__(self) -> str:
        return f"RunHandle({self.id!r})"

    def __await__(self) -> Generator[Any, None, Self]:
        """`await runtime.get(id)` also checks that there is such a run."""
        yield from self._store.summary(self.id).__await__()
        return self

    async def result(self) -> Run[Output]:
        """The run, once it has ended or waits. Cancelling this leaves the run going."""
        while state := await self._state():
            if not isinstance(state, Driving):
                await asyncio.sleep(POLL_SECONDS)
                continue
            await asyncio.wait([state.task])
            with suppress(RunHeld):
                if not state.task.cancelled() and (run := state.task.result()).status != "running":
                    if run.status != "waiting" or not await self._state():
                        return run
                    continue
            await asyncio.sleep(POLL_SECONDS)
        stored = await StoredRun.find(self._store, self.id)
        return await stored.result(self._supervisor.programs.get(stored.launched.name))

    def stream(
        self, after: str | None = None, *, partial: bool = False
    ) -> AsyncGenerator[RunChunk, None]:
        """Yield the text, calls and results of every agent in the run, until it ends or waits.

        Args:
            after: The `cursor` of the last chunk that the reader had. By default, the stream
                begins with the run's first chunk.
            partial: Also yield the kinds `reasoning` and `handoff`, and while this process drives
                the run, `partial` and `progress`.

        Raises:
            ValueError: `after` is no cursor.
        """
        if partial and (driving := self._supervisor.driving.get(self.id)):
            driving.live.is_partial = True  # Now, before the run's first request is made.
        return self._stream(StreamReader(after, partial))

    async def _stream(self, reader: StreamReader) -> AsyncGenerator[RunChunk, None]:
        was_interrupted = False
        while True:
            state = not was_interrupted and await self._state()
            live = state.live if isinstance(state, Driving) else None
            change = live and live.next_change()
            while (not live or not reader.seq or reader.seq < live.seq) and (
                page := await self._store.read_page(self.id, reader.seq)
            ):
                for entry in page:
                    for chunk in reader.read(entry):
                        yield chunk
            if not state:
                return
            if not (isinstance(state, Driving) and change):
                await asyncio.sleep(POLL_SECONDS)
                continue
            for chunk in list(reader.read_live(state.live)):
                yield chunk
            news: list[asyncio.Future[Any]] = [change, state.task]
            await asyncio.wait(news, return_when=asyncio.FIRST_COMPLETED)
            if state.task.done() and not state.task.cancelled():
                try:
                    was_interrupted = state.task.result().status == "interrupted"
                except RunHeld:
                    await asyncio.sleep(POLL_SECONDS)

    async def answer(
        self,
        value: str | bool | Approve | Deny,
        *,
        visit: str | None = None,
        reason: str | None = None,
        result: Any = None,
    ) -> None:
        """Record an answer and return. The run goes on, as `stream` and `result` then show.

        Args:
            value: The answer, as for `rabbet.answer`.
            visit: The path of the visit, or the id of the wait, that it is for.
            reason: With a no to an approval, what the model is told.
            result: With "done" for a call in doubt, what the call gave.
        """
        stored = await StoredRun.find(self._store, self.id)
        program = stored.program(self._supervisor.programs.get(stored.launched.name))
        await record_answer(program, Answer(value, visit, reason, result))
        await self._state()

    async def stop(self) -> list[str]:
        """End the run, as `rabbet.stop` does. Gives the git branches that hold unlanded work."""
        return await stop(self.id, store=self._store.place)

    async def resume(self, **options: Unpack[ResumeOptions]) -> Run[Output]:
        """Go on with a run that has failed or was stopped, and give it as `result` does.

        Args:
            **options: As for `rabbet.resume`, such as a larger `max_usd`, or `in_doubt`.
        """
        check_options(options, ResumeOptions)
        self._supervisor.take_up(self.id, options)
        return await self.result()

    async def _state(self) -> Driving | bool:
        """How this process drives the run; or else whether another does. A due run is taken up."""
        supervisor = self._supervisor
        if driving := supervisor.driving.get(self.id):
            return driving
        due, is_running = await self._store.prospects(self.id)
        if due and supervisor.takes(due):
            return supervisor.take_up(self.id)
        return supervisor.driving.get(self.id, is_running)
