"""The kinds of program that a session can run, each bound to one stored launch."""

from collections.abc import Sequence

from rabbet.agent.definition import AgentDefinition
from rabbet.durable.journal import Fact
from rabbet.durable.walk import IdleWalk, Walk
from rabbet.flow.check import check_snapshot
from rabbet.runtime.programs.agent import AgentProgram as AgentProgram
from rabbet.runtime.programs.agent_walk import AgentWalk
from rabbet.runtime.programs.base import LaunchedProgram as LaunchedProgram
from rabbet.runtime.programs.flow import FlowFiles as FlowFiles
from rabbet.runtime.programs.flow import FlowProgram as FlowProgram
from rabbet.runtime.programs.python import PythonProgram as PythonProgram
from rabbet.runtime.programs.workflow import WorkflowProgram as WorkflowProgram
from rabbet.runtime.replay import replay
from rabbet.runtime.workflows.definition import WorkflowDefinition
from rabbet.store import Store
from rabbet.store.facts import Launched

Source = AgentDefinition | FlowFiles | WorkflowDefinition
"""What a user can run: an `Agent`, a `Flow` or a `Workflow`."""


def walk_of(facts: Sequence[Fact]) -> Walk:
    """A run's walk, from its journal alone. It needs no store, and none of the user's code.

    A workflow's walk is that code, so this gives an idle one for it.
    """
    launched = facts[0]
    assert isinstance(launched, Launched)
    if launched.snapshot:
        return replay(check_snapshot(launched.snapshot), facts)
    return AgentWalk(launched.name, facts) if launched.agent else IdleWalk()


def program_of(
    store: Store, run: str, launched: Launched, source: Source | None = None
) -> LaunchedProgram:
    """The program of a stored run. `source` is its agent or workflow, if the caller has that."""
    if launched.agent:
        return AgentProgram(store, run, launched, source)
    if launched.workflow:
        return WorkflowProgram(store, run, launched, source)
    return FlowProgram(store, run, launched)
