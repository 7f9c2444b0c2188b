"""A flow as a program. A run holds a snapshot of its files, and so outlives them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rabbet import workspace
from rabbet.durable.facts import Resumed, VisitBegun, VisitDone, Wait
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.durable.log import RunLog
from rabbet.durable.options import RunConfig
from rabbet.durable.program import Performer, RunContext
from rabbet.durable.result import Run
from rabbet.durable.walk import Ok, Walk
from rabbet.errors import Refused
from rabbet.flow.check import check_snapshot
from rabbet.flow.faults import FlowFaults
from rabbet.flow.nodes import CheckedFlow
from rabbet.flow.snapshot import Snapshot
from rabbet.flow.survey import sandbox_of, uses_copies, uses_tree
from rabbet.runtime.catalogue import changed_files, changed_tools
from rabbet.runtime.catalogue.lookup import changed_classes
from rabbet.runtime.perform.performer import LivePerformer
from rabbet.runtime.perform.team import Team
from rabbet.runtime.perform.tree import branch_of, last_branched
from rabbet.runtime.preflight import check_launch, model_faults, model_faults_on_engine
from rabbet.runtime.programs.base import LaunchedProgram
from rabbet.runtime.replay import replay
from rabbet.runtime.reuse.earlier import Earlier
from rabbet.runtime.reuse.reusing import Reusing
from rabbet.sandbox import Sandbox
from rabbet.store.facts import Launched
from rabbet.tools import Tool
from rabbet.values import describe, mismatch
from rabbet.values.files import refuse_paths
from rabbet.values.types import FileType, holds

DECIDED_BY_THE_FLOW = ("unconverged", "condition", "too-many", "empty-message")
"""The failures that a resume would only meet again."""


class FlowFiles:
    """The base of `Flow`: the checked flow, and the text of the files that it was read from."""

    def __init__(self, checked: CheckedFlow, snapshot: Snapshot) -> None:
        self.checked = checked
        self.snapshot = snapshot

    @property
    def name(self) -> str:
        return self.checked.name

    @property
    def sandbox(self) -> Sandbox | None:
        """The sandbox that its files ask for."""
        return sandbox_of(self.checked)


async def prepare_flow(
    flow: FlowFiles, input: Any, given: Mapping[str, Any]
) -> tuple[Launched, RunConfig]:
    """Check a launch, and give its first fact and its options. Raises `FlowFaults`."""
    budget = {"max_tokens": flow.checked.budget_tokens, "max_usd": flow.checked.budget_usd}
    config = RunConfig.for_launch(budget | {k: v for k, v in given.items() if v is not None})
    if config.engine:
        tools, middleware = flow.snapshot.tools.values(), flow.snapshot.middleware.values()
        in_tree = uses_tree(flow.checked) or any(tool.uses_tree for tool in tools)
        in_tree |= any(each.uses_tree for each in middleware)
        config = replace(config, saved=await config.engine.accept(config, uses_tree=in_tree))
        if faults := await model_faults_on_engine(flow.checked, config):
            raise FlowFaults(faults)
    saved, model = config.saved, config.model
    launched, files = await check_launch(flow.checked, flow.snapshot, input, saved, model)
    return launched, replace(config, files=files)


class FlowProgram(LaunchedProgram):
    team: Team | None = None
    """A Temporal worker sets this, since it finds Python tools in roots of its own."""
    _earlier: Earlier | None = None

    @property
    def snapshot(self) -> Snapshot:
        assert self.launched.snapshot is not None
        return self.launched.snapshot

    @cached_property
    def flow(self) -> CheckedFlow:
        return check_snapshot(self.snapshot)

    def walk(self, facts: Sequence[Fact]) -> Walk:
        return replay(self.flow, facts)

    async def performer(self, context: RunContext) -> Performer:
        saved, source = context.config.saved, self.launched.rerun_of
        team = self.team or Team(self.snapshot, saved.default_model, Path(saved.tree))
        live = LivePerformer(context, team, self.input)
        if source and not self._earlier and (entries := await self.store.read(source)):
            facts = [entry.fact for entry in entries]
            self._earlier = Earlier(source, facts, self.launched.rerun_from)
        return Reusing(live, self._earlier, context.log) if self._earlier else live

    async def clean_up(self, run: Run, log: RunLog) -> Run:
        # A run that waits keeps its worktrees, with the ignored files that a branch cannot hold.
        if run.status == "waiting" or not uses_copies(self.flow):
            return run
        await log.flush()
        await self.store.renew(log.lease)  # Once the lease is lost, they are the next holder's.
        try:
            return replace(run, branches=tuple(await self.put_away(for_good=run.ok)))
        except workspace.GitError as error:
            note = f"the run's copies could not be put away: {error}"
            return replace(run, notes=(*run.notes, note))

    async def put_away(self, *, for_good: bool) -> list[str]:
        """Remove the run's worktrees, and give the git branches that hold its unlanded work."""
        tree = Path(self.launched.options.tree)
        if not (uses_copies(self.flow) and tree.is_dir()):
            return []
        copies = workspace.Copies(tree, self.run)
        branches = await copies.shelve()
        if for_good:
            await copies.forget()
        return list(branches.values())

    async def check_resume(
        self, config: RunConfig, log: RunLog, walk: Walk
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        saved, tree = config.saved, Path(config.saved.tree)
        if not saved.temporal and (faults := model_faults(self.flow, saved, config.model)):
            raise FlowFaults(faults)
        if uses_tree(self.flow) and not saved.temporal and not tree.is_dir():
            raise Refused(
                f"run {self.run} works in {tree}, which is gone: put it back, then resume"
            )
        branch = await branch_of(await last_branched(log), tree)
        if branch and await workspace.current_branch(tree) != branch:
            raise Refused(f"run {self.run} commits on {branch}: `git switch {branch}`, then resume")
        lost = await self._lost_copies(tree)
        notes = (
            [f"{len(lost)} of the run's copies are gone, so they are done again."] if lost else []
        )
        return (*self._failed_visits(walk), *lost), (*notes, *self._what_changed())

    def _failed_visits(self, walk: Walk) -> tuple[str, ...]:
        if not (walk.result and (origin := walk.result.origin)):
            return ()
        if origin.error.kind in DECIDED_BY_THE_FLOW or not origin.keys:
            raise Refused(
                f"run {self.run} failed with `{origin.error.kind}` at {origin.path}, which the "
                f"flow itself decided, so it would fail the same way: {origin.error.message}. "
                f"Mend the flow, and use `rabbet rerun {self.run}`."
            )
        return origin.keys

    async def _lost_copies(self, tree: Path) -> list[str]:
        """The copies that were opened and never came to landing, and of which nothing is left."""
        if not uses_copies(self.flow):
            return []
        opened: dict[str, None] = {}
        for entry in await self.store.read_kinds(self.run, [VisitBegun, VisitDone, Resumed]):
            match entry.fact:
                case VisitDone(key, Ok()) if VisitKey.parse(key).path.chore == "open":
                    opened[key] = None
                case VisitBegun(kind="land", detail={"copies": over}) | Resumed(forgotten=over):
                    for name in over:
                        opened.pop(name, None)
        copies = workspace.Copies(tree, self.run)
        return [name for name in opened if not await copies.exists(name)]

    def _what_changed(self) -> Iterator[str]:
        options = self.launched.options
        if files := changed_files(self.snapshot, options.tree):
            yield (
                f"Changed since the launch: {', '.join(files)}. The run goes on with them as they "
                f"were; `rabbet rerun {self.run}` uses today's."
            )
        if not options.temporal and (tools := changed_tools(self.snapshot)):
            what = "tools" if self.snapshot.tools.keys() >= set(tools) else "tools or middleware"
            yield f"These Python {what} have changed or gone since the launch: {', '.join(tools)}."
        if not options.temporal and (classes := changed_classes(self.snapshot)):
            yield f"These classes have changed or gone since the launch: {', '.join(classes)}."

    async def tool_of(self, wait: Wait) -> Tool | None:
        if wait.tool in self.snapshot.tools:
            with suppress(LookupError):
                return Team(self.snapshot).python_tool(wait.tool)
        return None

    async def check_result(self, wait: Wait, result: Any) -> None:
        tool = self.snapshot.tools.get(wait.tool or "")
        if wait.agent or VisitPath(wait.visit).prefix or not tool or tool.returns_json:
            return
        if "files" in self.snapshot.readings.values() and holds(tool.result("files"), FileType):
            refuse_paths(result, tool.result("files"))
            return
        if wrong := "none was given" if result is None else mismatch(result, tool.returns):
            wanted = describe(tool.returns)
            raise ValueError(f"the flow needs {wait.tool}'s result, of type {wanted}: {wrong}")
