"""Where a worker finds a run's Python tools, agents and workflows, since code is not stored."""

import socket
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rabbet.flow.snapshot import Snapshot
from rabbet.runtime.catalogue.roots import roots_around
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

    def program(self, stored: StoredRun, tree: Path) -> LaunchedProgram:
        program = stored.program()
        if isinstance(program, FlowProgram):
            program.team = self.team(program.snapshot, stored.options.default_model, tree)
        elif isinstance(program, PythonProgram):
            reference = program.reference
            own = filter(self._holds, [import_root(reference)] if reference else [])
            program.roots = [*self.given, *own, self.here]
        return program

    def team(self, snapshot: Snapshot, default_model: str | None, tree: Path) -> Team:
        """The roots are found anew each time, so that a resume sees a `.rabbet/` made since."""
        *project, user, shipped = roots_around(None, self.here)
        runs = (root for root in map(Path, snapshot.roots) if root not in (user, shipped))
        roots = [*self.given, *filter(self._holds, runs), *project, self.here, user, shipped]
        snapshot = replace(snapshot, roots=tuple(dict.fromkeys(map(str, roots))))
        return _WorkersTeam(snapshot, default_model, tree)

    def _holds(self, root: Path) -> bool:
        # A root may be named through a link, or be one.
        return any(each.is_relative_to(self.here) for each in (root, root.resolve()))


class _WorkersTeam(Team):
    def python_tool(self, name: str) -> Tool:
        """The client had the tool, so the failure must say that this worker lacks it."""
        try:
            return super().python_tool(name)
        except LookupError as missing:
            raise LookupError(
                f"{this_worker()} uses its own tools (`--root` adds a folder), and there: {missing}"
            ) from None


def this_worker() -> str:
    return f"the worker on {socket.gethostname()}"
