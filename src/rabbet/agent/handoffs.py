"""Hand-offs: the tool that makes one, and which agent has a conversation after them.

A hand-off is a call of `transfer_to_NAME` whose result is no error. So a conversation's messages
say who has it, wherever they are kept.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from rabbet.agent.definition import AgentDefinition
from rabbet.agent.middleware import Middleware
from rabbet.models import Message, ToolMessage, ToolSpec
from rabbet.models.model import TRANSFER_PREFIX, transfer_tool
from rabbet.tools import Context, Tool


def transfer_name(agent: AgentDefinition) -> str:
    return transfer_tool(agent.name)


class Transfer(Tool):
    idempotent = True
    exclusive = True

    def __init__(self, target: AgentDefinition) -> None:
        self.target = target
        told = f"Hand the conversation over to {target.name}, who then answers the user."
        no_arguments = {"type": "object", "properties": {}, "additionalProperties": False}
        description = f"{told} {target.description}".strip()
        self.spec = ToolSpec(transfer_name(target), description, no_arguments)

    async def call(self, args: dict[str, Any], context: Context[Any]) -> str:
        return f"Transferred. You are now {self.target.name}: go on from here."


def route_of(entry: AgentDefinition, messages: Iterable[Message]) -> list[AgentDefinition]:
    """The agents from the one that was prompted to the one that has the conversation.

    A hand-off back to one of them cuts the route short. One that no agent offers now is ignored.
    """
    route: list[AgentDefinition] = []
    for agent in holders_of(entry, messages):
        route = route[: route.index(agent) + 1] if agent in route else [*route, agent]
    return route


def holders_of(entry: AgentDefinition, messages: Iterable[Message]) -> list[AgentDefinition]:
    """Every agent that has had the conversation, in order."""
    holders = [entry]
    for message in transfers_in(messages) if entry.handoffs else ():
        offered = (each for each in holders[-1].handoffs if transfer_name(each) == message.name)
        if target := next(offered, None):
            holders.append(target)
    return holders


def transfers_in(messages: Iterable[Message]) -> list[ToolMessage]:
    results = (each for each in messages if isinstance(each, ToolMessage))
    return [each for each in results if each.name.startswith(TRANSFER_PREFIX) and not each.is_error]


def middleware_of(route: Sequence[AgentDefinition]) -> list[Middleware]:
    """An agent's middleware also covers those that it hands off to, and is outside theirs."""
    return list({id(each): each for agent in route for each in agent.middleware}.values())


def check_handoffs(entry: AgentDefinition) -> None:
    """The lists may be added to after the agents are made, which is how a cycle is closed."""
    by_tool: dict[str, AgentDefinition] = {}
    for agent in entry.team:
        if agent in agent.handoffs:
            raise ValueError(f"{agent.name} hands off to itself: remove it from its `handoffs`")
        if by_tool.setdefault(transfer_name(agent), agent) is not agent:
            raise ValueError(f"hand-offs lead to two agents named {agent.name!r}: rename one")
