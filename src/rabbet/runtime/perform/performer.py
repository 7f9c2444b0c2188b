"""Performing a flow's visits with real models, tools, scripts and git, here or on a worker."""

from pathlib import Path
from typing import Any

from rabbet.agent import AgentError
from rabbet.durable.facts import VisitBegun
from rabbet.durable.program import Outcome, RunContext
from rabbet.durable.scope import Scope
from rabbet.durable.walk import Failed, Ok
from rabbet.flow.walk.questions import answered
from rabbet.flow.walk.visits import (
    AgentVisit,
    AskVisit,
    CheckVisit,
    CommitVisit,
    DiffVisit,
    LandVisit,
    OpenVisit,
    ToolVisit,
    Visit,
    WaitVisit,
)
from rabbet.models import redact
from rabbet.runtime.files import RunFiles
from rabbet.runtime.perform.agents import AgentVisits
from rabbet.runtime.perform.team import Team
from rabbet.runtime.perform.tools import perform_tool
from rabbet.runtime.perform.tree import Tree
from rabbet.runtime.perform.turns import perform_turn
from rabbet.workspace import GitError


class LivePerformer:
    def __init__(self, context: RunContext, team: Team, input: Any) -> None:
        config = context.config
        self.model = config.model or config.saved.model
        self.team = team
        self.tree = Tree(Path(config.saved.tree), context.log, team.snapshot, input)
        self._context = context
        self.files = RunFiles(context.log.journal, context.log.run)
        self._agents = AgentVisits(team, context.log, self.files)

    async def perform(self, visit: Visit) -> Outcome:
        self._context.log.check()
        try:
            match visit:
                case ToolVisit():
                    return await perform_tool(
                        visit, self.team, await self._scope(visit), self.files
                    )
                case AgentVisit():
                    turn = await self._agents.prepare(visit, self.model, await self._scope(visit))
                    if isinstance(turn, Failed):
                        return turn
                    outcome = await perform_turn(*turn)
                    if any(agent.tools for agent in turn[0].team):
                        await self.tree.note_reading(visit)
                    return outcome
                case AskVisit():
                    said = await self._context.waits(visit).ask(visit.question, visit.timeout)
                    return answered(visit.question, said.value) if isinstance(said, Ok) else said
                case WaitVisit():
                    return await self._wait(visit)
                case CheckVisit():
                    return await self.tree.check(visit, self._context.config.saved.sandbox)
                case CommitVisit():
                    return await self.tree.commit(visit)
                case DiffVisit():
                    return await self.tree.diff(visit)
                case OpenVisit():
                    return await self.tree.open(visit)
                case LandVisit():
                    return await self.tree.land(visit)
        except AgentError as error:  # An agent inside a `tool` node has spent the budget.
            return Failed(error.kind, error.message)
        except (GitError, OSError) as error:
            return Failed("unavailable", redact(str(error)))

    async def _wait(self, visit: WaitVisit) -> Ok:
        """It counts from when the visit first began, so a resume waits only for what is left."""
        log = self._context.log
        begun = await log.journal.read_keys(log.run, [visit.key], [VisitBegun])
        due = begun[0].time + visit.seconds
        await self._context.waits(visit).sleep_until(due, is_time_limit=False)
        return Ok({})

    async def _scope(self, visit: Visit) -> Scope:
        return self._context.scope(visit, await self.tree.folder(visit.copy))
