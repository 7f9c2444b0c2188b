"""Which Python tools run agents of their own, whose model calls a plan cannot count."""

from contextlib import suppress
from types import CodeType

from rabbet.agent.definition import AgentDefinition
from rabbet.flow.snapshot import Snapshot
from rabbet.runtime.catalogue import python_tool
from rabbet.runtime.code_digest import used_by
from rabbet.runtime.programs.flow import FlowFiles

_SIGNS = frozenset(("Agent", "prompt", "prompt_sync", "load_flow"))
"""Code that uses one of these makes an agent or a flow, or runs one that it is given."""


def tools_with_agents(snapshot: Snapshot) -> frozenset[str]:
    found = set()
    for name in snapshot.tools:
        # It looks into the user's objects, and a plan is still of use if one of them objects.
        with suppress(Exception):
            if any(map(_runs_agents, used_by(python_tool(snapshot.roots, name)))):
                found.add(name)
    return frozenset(found)


def _runs_agents(used: object) -> bool:
    if isinstance(used, CodeType):
        return not _SIGNS.isdisjoint(used.co_names)
    return isinstance(used, AgentDefinition | FlowFiles)
