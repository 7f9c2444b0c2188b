"""Which of a target's tools may change the world, since an eval calls them for real."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from rabbet.agent.definition import AgentDefinition
from rabbet.durable.approvals import NO_APPROVER, Decision, PendingCall
from rabbet.runtime import Flow
from rabbet.runtime.catalogue import python_tool
from rabbet.tools.builtin import BUILTIN_NAMES, builtin_tools


class Effect(Struct, frozen=True):
    name: str
    """A tool's, or words for those whose names are not known beforehand."""
    needs_approver: bool = False
    """It runs only if the suite approves."""


class Approving(Struct, frozen=True):
    """The approver of a suite with `auto-approve`."""

    tools: frozenset[str]

    def __call__(self, call: PendingCall) -> Decision:
        return call.tool in self.tools or NO_APPROVER


def of_flow(flow: Flow) -> Iterator[Effect]:
    for name in flow.snapshot.tools:
        with suppress(LookupError):  # The run says that the tool is lost.
            tool = python_tool(flow.snapshot.roots, name)
            if not tool.idempotent:
                yield Effect(name, tool.needs_approval is True)
    for spec in flow.checked.agents.values():
        built_in = builtin_tools([name for name in spec.tools if name in BUILTIN_NAMES])
        names = (tool.name for tool in built_in if not tool.idempotent)
        yield from (Effect(name, name in spec.approve) for name in names)
        yield from [Effect(f"any tool of {spec.name}'s MCP servers")] if spec.mcp else []


def of_agent(first: AgentDefinition) -> Iterator[Effect]:
    """With those of its delegates, and of the agents that it hands off to."""
    agents = [first]
    for agent in agents:
        agents += [each for each in (*agent.team, *agent.delegates) if each not in agents]
    has_approver = any(agent.approver for agent in agents)
    for agent in agents:
        for tool in agent.tools:
            if not tool.idempotent:
                yield Effect(tool.name, tool.needs_approval is True and not has_approver)
        for toolset in agent.toolsets:
            yield Effect(f"any tool of {agent.name}'s {type(toolset).__name__}")
