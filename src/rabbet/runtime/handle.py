"""`RunHandle`: a caller's way to a run that a `Runtime` owns."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, suppress
from typing import Any, Generic, Self, Unpack

from rabbet.arguments import check_options
from rabbet.durable.approvals import Approve, Deny
from rabbet.durable.result import Output, Run
from rabbet.runtime.answers import Answer, record_answer
from rabbet.runtime.control import ResumeOptions
from rabbet.runtime.following import follow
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
        while state := await self._supervisor.state_of(self.id):
            if not isinstance(state, Driving):
                await asyncio.sleep(POLL_SECONDS)
                continue
            await asyncio.wait([state.task])
            with suppress(RunHeld):
                if not state.task.cancelled() and (run := state.task.result()).status != "running":
                    if run.status != "waiting" or not await self._supervisor.state_of(self.id):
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
        batches = follow(self._supervisor, self.id, StreamReader(after, partial))
        return _one_by_one(batches)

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
        await self._supervisor.state_of(self.id)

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


async def _one_by_one(
    batches: AsyncGenerator[list[RunChunk], None],
) -> AsyncGenerator[RunChunk, None]:
    async with aclosing(batches):
        async for batch in batches:
            for chunk in batch:
                yield chunk
