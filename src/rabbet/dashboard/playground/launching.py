"""The programs that a dashboard may start, and what starts them.

It is apart from `RunControl`, so that a control need only answer, resume and stop.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from msgspec import Struct

from rabbet.agent import Agent
from rabbet.errors import Refused
from rabbet.models import Media
from rabbet.runtime import Flow
from rabbet.runtime.loading import Program
from rabbet.runtime.supervisor import Supervisor, open_supervisors
from rabbet.runtime.takeover import StoredRun
from rabbet.runtime.workflows.definition import NO_INPUT
from rabbet.store import Store
from rabbet.store.facts import Launched
from rabbet.store.views.queries import DueRun

PLAYGROUND_TAG = {"playground": "yes"}
"""Every run that a form starts has it, so that nobody takes a trial for a customer's run."""


class Listed(Struct, frozen=True):
    """A program that may be started."""

    name: str
    kind: Literal["agent", "flow", "workflow"]
    load: Callable[[], Program]
    """Raises `FlowFaults` for a flow whose file is at fault."""
    file: str | None = None
    """Where it is defined, if a run of the same name from elsewhere is not to count as its own."""

    @classmethod
    def of(cls, program: Program, file: str | None = None) -> Self:
        if isinstance(program, Flow):
            return cls(program.name, "flow", lambda: program, program.checked.file)
        kind: Any = "agent" if isinstance(program, Agent) else "workflow"
        return cls(program.name, kind, lambda: program, file)

    def made(self, launched: Launched, flow_file: str | None) -> bool:
        """Whether a run is of this program. A rerun loads the file that the run names."""
        python = launched.agent or launched.workflow
        kind = "agent" if launched.agent else "workflow" if launched.workflow else "flow"
        file = python.reference and python.reference.file if python else flow_file
        is_same_file = not self.file or (file and Path(file).resolve() == Path(self.file).resolve())
        return bool(kind == self.kind and launched.name == self.name and is_same_file)


class Start(Struct, frozen=True, omit_defaults=True):
    """What a person has filled in."""

    inputs: tuple[Any, ...] = ()
    """The input as JSON data, unless the program is to be given none."""
    tags: dict[str, str] = {}
    conversation: str | None = None
    media: tuple[Media, ...] = ()

    @property
    def input(self) -> Any:
        return self.inputs[0] if self.inputs else NO_INPUT

    @property
    def options(self) -> dict[str, Any]:
        given = {"tags": self.tags, "conversation": self.conversation, "media": self.media}
        return {name: value for name, value in given.items() if value}


class Launcher(Protocol):
    """Each async method returns once the run `run` is in the store, or raises `Refused`."""

    def programs(self) -> Mapping[str, Listed]: ...

    async def start(self, program: Listed, start: Start, run: str) -> None: ...

    async def rerun(self, program: Listed, earlier: str, visit: str | None, run: str) -> None: ...


def by_name(programs: Iterable[Listed]) -> dict[str, Listed]:
    found: dict[str, Listed] = {}
    for each in programs:
        if found.setdefault(each.name, each) is not each:
            raise ValueError(f"two programs are named {each.name!r}: rename one, or list it once")
    return found


class ApplicationLauncher:
    """Hands new runs to the application's `Runtime`, which has their `deps` and models."""

    def __init__(self, store: Callable[[], Store], programs: Iterable[Program]) -> None:
        self._store = store
        self._programs = by_name(map(Listed.of, programs))

    def programs(self) -> Mapping[str, Listed]:
        return self._programs

    async def start(self, program: Listed, start: Start, run: str) -> None:
        owner = self._owner(program, run)
        await owner.start(
            owner.programs[program.name], start.input, start.options | {"run_id": run}
        )

    async def rerun(self, program: Listed, earlier: str, visit: str | None, run: str) -> None:
        stored = await StoredRun.find(self._store(), earlier)
        await asyncio.shield(self._owner(program, run).rerun(stored, visit, run))

    def _owner(self, program: Listed, run: str) -> Supervisor:
        due, place = DueRun(run, program.kind, program.name, False), self._store().place
        for each in open_supervisors():
            if each.store.place == place and each.takes(due):
                return each
        raise Refused(
            f"no open Runtime in this process can run {program.name}: add it to the programs of "
            "the application's Runtime, which must use the dashboard's store"
        )
