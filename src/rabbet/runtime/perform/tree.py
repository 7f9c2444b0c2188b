"""The visits that act on the working tree or a copy of it."""

import asyncio
from pathlib import Path
from typing import Any

from rabbet import workspace
from rabbet.flow.snapshot import Snapshot
from rabbet.flow.walk import Failed, Ok
from rabbet.flow.walk.visits import (
    AgentVisit,
    CheckVisit,
    CommitVisit,
    DiffVisit,
    LandVisit,
    OpenVisit,
)
from rabbet.models import redact
from rabbet.runtime.log import RunLog
from rabbet.store.facts import Branched, TreeRead
from rabbet.values.display import as_text

READERS = {"read", "grep", "find", "ls"}
WRITERS = {"write", "edit", "bash"}


class Tree:
    def __init__(self, root: Path, log: RunLog, snapshot: Snapshot, input: Any) -> None:
        self.root = root
        self.copies = workspace.Copies(root, log.run)
        self._log = log
        self._snapshot = snapshot
        self._input = input
        self._folders: dict[str, Path] = {}
        self._unlanded: list[str] = []
        self._git_lock = asyncio.Lock()

    async def folder(self, copy: tuple[str, ...]) -> Path:
        """Where a visit works. A copy that an earlier process put away is taken back."""
        if not copy:
            return self.root
        if copy[-1] not in self._folders:
            await self.folder(copy[:-1])
            self._folders[copy[-1]] = await self.copies.open(copy[-1], _innermost(copy[:-1]))
        return self._folders[copy[-1]]

    async def open(self, visit: OpenVisit) -> Ok:
        await self.folder((*visit.copy, visit.key))
        return Ok()

    async def land(self, visit: LandVisit) -> Ok:
        await self.folder(visit.copy)
        for name in visit.names:
            self._folders.pop(name, None)
        landings = await self.copies.land(visit.names, _innermost(visit.copy))
        self._unlanded += [landing["branch"] for landing in landings if "branch" in landing]
        return Ok(landings)

    async def note_reading(self, visit: AgentVisit) -> None:
        """Record what the tree held for an agent that only read it, so that a rerun can tell."""
        called = self._log.tools_called.get(visit.key, set())
        if called & READERS and not called & WRITERS and (state := await self.state(visit.copy)):
            await self._log.write([TreeRead(visit.key, state)])

    async def state(self, copy: tuple[str, ...]) -> str | None:
        """Less the flow's own files, so that editing one prompt does not undo every reader."""
        folder, snapshot = await self.folder(copy), self._snapshot
        paths = (Path(each.path) for each in (*snapshot.flows.values(), *snapshot.agents.values()))
        own = [path.relative_to(self.root) for path in paths if path.is_relative_to(self.root)]
        try:
            return await workspace.tree_state(folder, own)
        except workspace.GitError:
            return None

    async def put_away(self, *, for_good: bool) -> tuple[str, ...]:
        """Remove the worktrees that are left, and name the branches that hold unlanded work."""
        shelved = await self.copies.shelve()
        if for_good:
            await self.copies.forget()
        return tuple(dict.fromkeys([*self._unlanded, *shelved.values()]))

    async def diff(self, visit: DiffVisit) -> Ok:
        return Ok(redact(await workspace.diff(await self.folder(visit.copy))))

    async def check(self, visit: CheckVisit) -> Ok | Failed:
        script, folder = self._snapshot.scripts[visit.script], await self.folder(visit.copy)
        ran = await workspace.run_script(script, folder, visit.timeout, name=visit.script)
        if ran.timed_out:
            return Failed("timeout", f"{visit.script} was killed after {visit.timeout:g} s")
        return Ok({"passed": ran.code == 0, "report": redact(ran.output)})

    async def commit(self, visit: CommitVisit) -> Ok:
        async with self._git_lock:
            earlier, head = self._log.branched, await workspace.head(self.root)
            branch = await branch_of(self._log, self.root)
            if earlier and branch and earlier.key == visit.key and earlier.head != head:
                return _committed(branch, head)  # It was made just before a crash.
            branch = branch or await workspace.free_branch(self.root, as_text(self._input))
            await self._log.write([Branched(visit.key, branch, head)])
            return _committed(branch, await workspace.commit(self.root, branch, visit.message))


async def branch_of(log: RunLog, tree: Path) -> str | None:
    """The run's branch, once it exists. A commit that was cut off or refused may have made it."""
    if log.branched and (log.committed or await workspace.has_branch(tree, log.branched.branch)):
        return log.branched.branch
    return None


def _innermost(copy: tuple[str, ...]) -> str | None:
    return copy[-1] if copy else None


def _committed(branch: str, sha: str | None) -> Ok:
    made: dict[str, Any] = {"sha": sha} if sha else {}
    return Ok({"committed": sha is not None, **made, "branch": branch})
