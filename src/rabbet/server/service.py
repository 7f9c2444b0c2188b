"""`Service`: a `Runtime` with a server's rules on who may start and reach which runs."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast

from msgspec import Struct
from starlette.exceptions import HTTPException

from rabbet.durable.approvals import call_back
from rabbet.errors import Refused
from rabbet.flow.faults import FlowFaults
from rabbet.runtime import RunHandle, Runtime
from rabbet.runtime.deps import is_factory
from rabbet.runtime.flow import Flow
from rabbet.runtime.following import Chunk, Reader, follow
from rabbet.runtime.loading import Program
from rabbet.server.auth import Caller
from rabbet.server.problems import shutting_down, try_later
from rabbet.store import RunExists, RunSummary, UnknownRun
from rabbet.values.files import refuse_paths

Busy = Literal["queue", "reject", "interrupt"]

UNDER_WAY = ("running", "interrupted")
_FRAME_SECONDS = 0.08
"""Text is sent at most this often: a write costs more than all else that a word needs."""


class Rules(Struct, frozen=True, kw_only=True):
    """`create_app` describes them."""

    busy: Busy
    max_runs: int
    max_body: int
    ai_sdk: int
    tree: Any
    has_token: bool


class Service(Runtime):
    def __init__(self, programs: Iterable[Program], rules: Rules, **options: Any) -> None:
        super().__init__(programs, deps=partial(_made_by, options.pop("deps", None)), **options)
        self.rules = rules
        self.store = self._supervisor.store
        self.programs = cast(Mapping[str, Program], self._supervisor.programs)

    def open(self) -> None:
        self._supervisor.open()

    @property
    def is_open(self) -> bool:
        return self._supervisor.is_open

    def program(self, name: str) -> Program:
        if name not in self.programs:
            served = ", ".join(self.programs)
            raise HTTPException(404, f"there is no program {name!r:.80}: this server has {served}")
        return self.programs[name]

    async def find(self, id: str, caller: Caller) -> RunSummary | None:
        """The run with exactly this id, unless it is another user's or is of no served program."""
        with suppress(UnknownRun):
            run = await self.store.summary(id)
            if run.name in self.programs and run.resumable and caller.may_see(run):
                return run
        return None

    async def begin(
        self,
        program: Program,
        input: Any,
        chat: Mapping[str, Any] | None = None,
        *,
        shows_more: bool = False,
        **options: Any,
    ) -> RunHandle[Any]:
        """Start a run. `chat` is the filter of `store.runs` that finds its chat's other turns.

        `shows_more` has the model stream its reasoning and typed answer from the first request on.
        """
        async with self._admitted(chat, options.get("run_id")):
            self._check_room()
            if self.rules.tree is not None:
                options["tree"] = await _tree_for(self.rules.tree, options.get("tags", {}))
            try:
                if isinstance(program, Flow):
                    refuse_paths(input, program.input)
                handle = await self.start(program, input, **options)
            except RunExists:
                raise HTTPException(409, "a run with another input has this id") from None
            except FlowFaults as faults:
                raise HTTPException(
                    422, "\n".join(each.message for each in faults.faults)
                ) from None
            except (TypeError, ValueError) as error:
                raise HTTPException(422, str(error)) from None
            except Refused as refusal:
                raise HTTPException(503, str(refusal)) from None
            if shows_more and (driving := self._supervisor.driving.get(handle.id)):
                driving.live.is_partial = True
        return handle

    async def resume(self, id: str) -> None:
        """Return once a run that failed or was stopped is under way again, or raise why not."""
        if id in self._supervisor.driving:
            return
        self._check_room()
        await self._supervisor.resume(id)

    def follow(self, id: str, reader: Reader[Chunk]) -> AsyncGenerator[list[Chunk], None]:
        return follow(self._supervisor, id, reader, _FRAME_SECONDS)

    def _check_room(self) -> None:
        if not self.is_open:
            raise shutting_down()
        if self._supervisor.load >= (most := self.rules.max_runs):
            raise try_later(429, f"this server has its limit of {most:,} runs in hand: try again")

    @asynccontextmanager
    async def _admitted(
        self, chat: Mapping[str, Any] | None, run: str | None
    ) -> AsyncIterator[None]:
        if chat is None or self.rules.busy == "queue":  # A conversation's turns queue anyway.
            yield
            return
        # Two messages must not both find the chat idle, even on two servers.
        async with self.store.conversations.hold(f"admitting {chat}"):
            turns = await self.store.runs(status=UNDER_WAY, **chat)
            is_repeat = any(each.run == run for each in turns)
            for other in () if is_repeat else turns:
                if self.rules.busy == "reject":
                    raise HTTPException(409, "the last message is still being answered")
                self._check_room()
                with suppress(Refused):  # It has just ended.
                    await self.get(other.run).stop()
            yield


async def _made_by(given: Any, tags: Mapping[str, str]) -> Any:
    """A sync function may look the user up in a database, so it runs on a thread."""
    try:
        return await call_back(given, dict(tags)) if is_factory(given) else given
    except (TypeError, ValueError) as error:  # It must not pass for a fault of the request.
        raise RuntimeError("the application's `deps` or `tree` function failed") from error


async def _tree_for(given: Any, tags: Mapping[str, str]) -> Path:
    tree = Path(await _made_by(given, tags))
    tree.mkdir(parents=True, exist_ok=True)
    return tree
