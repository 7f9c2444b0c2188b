"""How `rabbet ui` starts runs: each in a process of its own, so that it outlives the dashboard."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from rabbet.cli.detached import DetachedControl, folder_of
from rabbet.cli.foreground import Foreground
from rabbet.cli.render.output import Status
from rabbet.dashboard.playground.launching import Listed, Start, by_name
from rabbet.errors import Refused
from rabbet.flow.read.flow_file import name_of
from rabbet.runtime import Flow, load_flow
from rabbet.runtime.catalogue.lookup import project_files
from rabbet.runtime.loading import Program, load_program
from rabbet.runtime.programs.references import is_reference, reference_to
from rabbet.runtime.takeover import StoredRun
from rabbet.store import Store, UnknownRun


class DetachedLauncher:
    """Offers the flows of the working directory's project, and the programs that are `named`.

    A flow is read anew for each request, so that an edit shows at once.
    """

    def __init__(self, store: Store, named: Iterable[str] = ()) -> None:
        self._store, self._folder = store, Path.cwd()
        self._control = DetachedControl(store)
        found = [(_listed(written), written) for written in dict.fromkeys(named)]
        try:
            self._named = by_name(listed for listed, _ in found)
        except ValueError as error:
            raise Refused(str(error)) from None
        self._references = {each.name: written for each, written in found if is_reference(written)}

    def programs(self) -> Mapping[str, Listed]:
        found = dict(self._named)
        for path in project_files(self._folder):
            if path.parent.name == "flows":
                found.setdefault(name_of(path), _flow_at(path, name_of(path)))
        return found

    async def start(self, program: Listed, start: Start, run: str) -> None:
        written = self._references.get(program.name) or str(program.file)
        command = ["run", "--from-form", "--run-id", run, "--", written]
        is_stored = partial(self._is_stored, run)
        await self._control.spawn(command, self._folder, is_stored, msgspec.json.encode(start))

    async def rerun(self, program: Listed, earlier: str, visit: str | None, run: str) -> None:
        folder = folder_of(await StoredRun.find(self._store, earlier))
        start = [f"--from={visit}"] if visit else []
        if "\0" in (visit or ""):
            raise Refused(f"run {earlier} has no such visit")
        command = ["rerun", "--ask", "park", "--run-id", run, *start, "--", earlier]
        await self._control.spawn(command, folder, partial(self._is_stored, run))

    async def _is_stored(self, run: str) -> bool:
        with suppress(UnknownRun):
            return bool(await self._store.summary(run))
        return False


def run_from_form(program: Program, run: str | None) -> Status:
    """The other end of `DetachedLauncher.start`, in the new process."""
    start = msgspec.json.decode(sys.stdin.buffer.read(), type=Start)
    begin: Any = partial(program.run, start.input, ask="park", run_id=run, **start.options)
    return Foreground(None, False, None).drive(begin, start.tags)


def _listed(written: str) -> Listed:
    program = load_program(written)
    if not isinstance(program, Flow):
        reference = reference_to(program, program.made_in)
        return Listed.of(program, reference.file if reference else None)
    if is_reference(written):
        return Listed.of(program)
    return _flow_at(Path(program.checked.file), program.name)


def _flow_at(path: Path, name: str) -> Listed:
    return Listed(name, "flow", partial(load_flow, path), os.fspath(path))
