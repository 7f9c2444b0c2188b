"""The visits that act on the working tree or a copy of it."""

import asyncio
from pathlib import Path
from typing import Any

from rabbet import workspace
from rabbet.agent.facts import Replied
from rabbet.durable.facts import VisitDone
from rabbet.durable.log import RunLog
from rabbet.errors import Refused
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
from rabbet.sandbox import Sandbox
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
        return Ok(await self.copies.land(visit.names, _innermost(visit.copy)))

    async def note_reading(self, visit: AgentVisit) -> None:
        """Record what the tree held for an agent that only read it, so that a rerun can tell."""
        entries = await self._log.journal.read_turns(self._log.run, visit.key, [Replied])
        replies = (entry.fact for entry in entries if isinstance(entry.fact, Replied))
        called = {call.name for reply in replies for call in reply.message.calls}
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

    async def diff(self, visit: DiffVisit) -> Ok:
        return Ok(redact(await workspace.diff(await self.folder(visit.copy))))

    async def check(self, visit: CheckVisit, sandbox: Sandbox | None) -> Ok | Failed:
        script, folder = self._snapshot.scripts[visit.script], await self.folder(visit.copy)
        try:
            ran = await workspace.run_script(
                script, folder, visit.timeout, name=visit.script, sandbox=sandbox
            )
        except Refused as refusal:
            return Failed("unavailable", str(refusal))
        if ran.timed_out:
            return Failed("timeout", f"{visit.script} was killed after {visit.timeout:g} s")
        return Ok({"passed": ran.code == 0, "report": redact(ran.output)})

    async def commit(self, visit: CommitVisit) -> Ok:
        async with self._git_lock:
            last, head = await last_branched(self._log), await workspace.head(self.root)
            earlier, branch = last[0], await branch_of(last, self.root)
            if earlier and branch and earlier.key == visit.key and earlier.head != head:
                return _committed(branch, head)  # It was made just before a crash.
            branch = branch or await workspace.free_branch(self.root, as_text(self._input))
            await self._log.write([Branched(visit.key, branch, head)])
            return _committed(branch, await workspace.commit(self.root, branch, visit.message))


async def last_branched(log: RunLog) -> tuple[Branched | None, bool]:
    """The latest attempt to commit, unless it left no branch; and whether any commit was made."""
    attempts = await log.journal.read_kinds(log.run, [Branched])
    keys = {entry.fact.key for entry in attempts}
    outcomes = await log.journal.read_keys(log.run, keys, [VisitDone])
    branched, committed = None, False
    for entry in sorted([*attempts, *outcomes], key=lambda entry: entry.seq):
        match entry.fact:
            case Branched() as fact:
                branched = fact
            case VisitDone(key, Ok(value)) if branched and branched.key == key:
                committed |= value["committed"]
                branched = branched if committed else None
    return branched, committed


async def branch_of(last: tuple[Branched | None, bool], tree: Path) -> str | None:
    """The run's branch, once it exists. A commit that was cut off or refused may have made it."""
    branched, committed = last
    if branched and (committed or await workspace.has_branch(tree, branched.branch)):
        return branched.branch
    return None


def _innermost(copy: tuple[str, ...]) -> str | None:
    return copy[-1] if copy else None


def _committed(branch: str, sha: str | None) -> Ok:
    made: dict[str, Any] = {"sha": sha} if sha else {}
    return Ok({"committed": sha is not None, **made, "branch": branch})
