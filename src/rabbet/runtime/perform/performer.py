"""`Performer`: does one leaf, on this machine or on a worker."""

from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from rabbet.agent import AgentError, Approver
from rabbet.durable.budget import Meter
from rabbet.durable.scope import Scope
from rabbet.flow.walk import Failed, Ok, Visit
from rabbet.flow.walk.visits import (
    AgentVisit,
    AskVisit,
    CheckVisit,
    CommitVisit,
    DiffVisit,
    LandVisit,
    OpenVisit,
    ToolVisit,
)
from rabbet.models import Model, ModelError, redact
from rabbet.runtime.log import RunLog
from rabbet.runtime.perform.agent_visits import perform_agent
from rabbet.runtime.perform.people import Asker, Attendant, InDoubt, People, Waiting
from rabbet.runtime.perform.team import Team
from rabbet.runtime.perform.tool_visits import perform_tool
from rabbet.runtime.perform.tree import Tree
from rabbet.store.facts import Launched, Options
from rabbet.workspace import GitError

Outcome = Ok | Failed | Waiting


class Performer(Protocol):
    async def perform(self, visit: Visit) -> Outcome: ...


class Hooks(Struct, frozen=True, kw_only=True):
    """What a caller hands a run that cannot be stored, and so must hand a resume again."""

    model: Model | None = None
    asker: Asker | None = None
    approver: Approver | None = None
    in_doubt: InDoubt | None = None
    deps: Any = None


class LivePerformer:
    """Calls real models, tools, scripts and git. `runs` ends with the flow's own run."""

    def __init__(
        self,
        launched: Launched,
        options: Options,
        log: RunLog,
        meter: Meter,
        hooks: Hooks,
        runs: tuple[str, ...],
        team: Team | None = None,
    ) -> None:
        snapshot, root = launched.snapshot, Path(options.tree)
        self.model = hooks.model or options.model
        self._meter = meter
        self._deps = hooks.deps
        self._runs = runs
        self._people = People(log, options.ask, hooks.asker, hooks.approver, hooks.in_doubt)
        self.team = team or Team(snapshot, options.default_model, root)
        self.tree = Tree(root, log, snapshot, launched.input)

    async def perform(self, visit: Visit) -> Outcome:
        try:
            match visit:
                case ToolVisit():
                    return await perform_tool(visit, self.team, await self._scope(visit))
                case AgentVisit():
                    model, scope = self.model or visit.model, await self._scope(visit)
                    outcome = await perform_agent(visit, self.team, model, scope)
                    await self.tree.note_reading(visit)
                    return outcome
                case AskVisit():
                    return await self._people.ask(visit)
                case CheckVisit():
                    return await self.tree.check(visit)
                case CommitVisit():
                    return await self.tree.commit(visit)
                case DiffVisit():
                    return await self.tree.diff(visit)
                case OpenVisit():
                    return await self.tree.open(visit)
                case LandVisit():
                    return await self.tree.land(visit)
        except Waiting as waiting:
            return waiting
        except AgentError as error:
            return Failed(error.kind, error.message)
        except ModelError as error:
            return Failed("provider", str(error))
        except (GitError, OSError) as error:
            return Failed("unavailable", redact(str(error)))

    async def _scope(self, visit: Visit) -> Scope:
        attendant = Attendant(self._people, visit)
        return Scope(
            runs=self._runs,
            visit=visit.path,
            key=visit.key,
            meter=self._meter,
            approver=attendant.approve,
            deps=self._deps,
            tree=await self.tree.folder(visit.copy),
            log=attendant,
        )
