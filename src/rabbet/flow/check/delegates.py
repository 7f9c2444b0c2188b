"""Which of the agents that come with Rabbet a `subagent` tool may reach."""

import re
from pathlib import Path

from rabbet.flow.check.agents import CheckedAgent
from rabbet.flow.check.library import WRITING_TOOLS

SHIPPED = Path(__file__).parents[2] / "shipped"


def is_shipped(agent: CheckedAgent) -> bool:
    return SHIPPED in Path(agent.source.path).parents


def asks_for(caller: CheckedAgent, other: CheckedAgent) -> bool:
    """Whether the caller's file names the other.

    One that can write must be in backticks, since "You are a coder" asks for nobody.
    """
    name = re.escape(other.spec.name)
    can_write = not set(other.spec.tools).isdisjoint(WRITING_TOOLS)
    mention = f"`{name}`" if can_write else rf"(?<![\w-]){name}(?![\w-])"
    return other.spec.name in caller.spec.handoffs or bool(re.search(mention, caller.source.text))
