"""Where a worker finds a run's Python tools, agents and workflows, since code is not stored."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent import Middleware
from rabbet.durable.call_results import explain
from rabbet.errors import Refused
from rabbet.flow.snapshot import Snapshot
from rabbet.runtime.catalogue.roots import SHIPPED, project_roots, user_roots
from rabbet.runtime.deps import deps_for
from rabbet.runtime.perform.team import Team
from rabbet.runtime.programs import FlowProgram, LaunchedProgram, PythonProgram
from rabbet.runtime.programs.references import import_root
from rabbet.runtime.takeover import StoredRun
from rabbet.tools import Tool


class UserCode(Struct, frozen=True):
    given: Sequence[Path]
    """The worker's `--root` folders."""
    here: Path
    """Its working directory. It is a root too, as is the folder of a flow given by path."""
    deps: Any = None
    """Its function of a run's tags that gives the run's `deps`, as for a `Runtime`."""

    def program(self, stored: StoredRun, tree: Path) -> LaunchedProgram:
        program = stored.program()
        if isinstance(program, FlowProgram):
            program.team = self.team(program.snapshot, stored.options.default_model, tree)
        elif isinstance(program, PythonProgram):
            reference = program.reference
            own = filter(self._holds, [import_root(reference)] if reference else [])
            program.roots = [*self.given, *own, self.here]
        return program

    async def deps_of(self, stored: StoredRun) -> Any:
        """Raises `Refused` if the run needs `deps` and they cannot be made."""
        run, tags = stored.id, stored.options.tags
        try:
            deps = await deps_for(self.deps, tags)
        except Exception as error:
            problem = f"its deps function raised {explain(error)} for the tags {tags}; mend that"
        else:
            if deps is not None or not stored.options.has_deps:
                return deps
            problem = (
                "start the workers with a function of the run's tags, as `rabbet worker --deps "
                "FILE.py:NAME` or `serve(…, deps=…)`"
                if self.deps is None
                else f"its deps function gave None for the tags {tags}; mend that"
            )
        raise Refused(
            f"{this_worker()} has no `deps` for run {run}: {problem}. "
            f"The run is kept: go on with `rabbet resume {run}`."
        )

    def team(self, snapshot: Snapshot, default_model: str | None, tree: Path) -> Team:
        """The roots are found anew each time, so that a resume sees a `.rabbet/` made since."""
        last = [*user_roots(), SHIPPED]
        runs = (root for root in map(Path, snapshot.roots) if root not in last)
        roots = [
            *self.given,
            *filter(self._holds, runs),
            *project_roots(self.here),
            self.here,
            *last,
        ]
        snapshot = replace(snapshot, roots=tuple(dict.fromkeys(map(str, roots))))
        return _WorkersTeam(snapshot, default_model, tree)

    def _holds(self, root: Path) -> bool:
        # A root may be named through a link, or be one.
        return any(each.is_relative_to(self.here) for each in (root, root.resolve()))


class _WorkersTeam(Team):
    def python_tool(self, name: str) -> Tool:
        with _on_this_worker():
            return super().python_tool(name)

    def python_class(self, name: str) -> type:
        with _on_this_worker():
            return super().python_class(name)

    def middleware(self, name: str) -> Middleware:
        with _on_this_worker():
            return super().middleware(name)


@contextmanager
def _on_this_worker() -> Iterator[None]:
    """The client had the code, so the failure must say that this worker lacks it."""
    try:
        yield
    except LookupError as missing:
        raise LookupError(
            f"{this_worker()} uses its own tools (`--root` adds a folder), and there: {missing}"
        ) from None


def this_worker() -> str:
    return f"the worker on {socket.gethostname()}"
