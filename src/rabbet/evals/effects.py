"""Which of a target's tools may change the world, since an eval calls them for real."""

from collections.abc import Iterator
from contextlib import suppress

from rabbet.agent.definition import AgentDefinition
from rabbet.runtime import Flow
from rabbet.runtime.catalogue import python_tool
from rabbet.tools.builtin import BUILTIN_NAMES, builtin_tools

MCP = "those of its MCP servers"


def of_flow(flow: Flow) -> Iterator[str]:
    for name in flow.snapshot.tools:
        with suppress(LookupError):  # The run says that the tool is lost.
            if not python_tool(flow.snapshot.roots, name).idempotent:
                yield name
    for spec in flow.checked.agents.values():
        built_in = builtin_tools([name for name in spec.tools if name in BUILTIN_NAMES])
        yield from (tool.name for tool in built_in if not tool.idempotent)
        yield from [MCP] if spec.mcp else []


def of_agent(first: AgentDefinition) -> Iterator[str]:
    """With those of its delegates, and of the agents that it hands off to."""
    agents = [first]
    for agent in agents:
        agents += [each for each in (*agent.team, *agent.delegates) if each not in agents]
        yield from (tool.name for tool in agent.tools if not tool.idempotent)
        yield from ["those of its toolsets"] if agent.toolsets else []
