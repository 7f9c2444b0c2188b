"""`AgentDefinition`: what an agent is made of, apart from the ways to run it."""

from collections.abc import Awaitable, Callable
from typing import Any

from rabbet.agent.conversations import Conversations, MemoryConversations, default_conversations
from rabbet.agent.history import Trim
from rabbet.durable.approvals import Approver
from rabbet.durable.budget import Budget
from rabbet.models import Model, Settings, resolve_model, unpriced
from rabbet.tools import Tool, Toolset


class AgentDefinition:
    """The base of `Agent`, which documents these fields. The loop needs no more than this."""

    name: str
    instructions: str | Callable[[Any], str | Awaitable[str]]
    description: str
    model: str | Model | None
    failover: tuple[str | Model, ...]
    settings: Settings
    tools: tuple[Tool, ...]
    toolsets: tuple[Toolset, ...]
    output: Any
    max_steps: int
    retry: int
    budget: Budget | None
    approver: Approver | None
    trim: Trim | None
    deps_type: type[Any] | None
    own_conversations: Conversations | None
    made_in: str
    """The module whose top level was running when the agent was made."""
    _memory: MemoryConversations

    @property
    def conversations(self) -> Conversations:
        """Where `prompt` and `stream` keep conversations."""
        if self.own_conversations is not None:
            return self.own_conversations
        return default_conversations() or self._memory

    @property
    def delegates(self) -> list["AgentDefinition"]:
        """The agents among its tools."""
        agents = (getattr(tool, "agent", None) for tool in self.tools)
        return [agent for agent in agents if isinstance(agent, AgentDefinition)]

    async def instructions_for(self, deps: Any) -> str:
        """The system prompt of one run.

        Args:
            deps: The run's `deps`, for instructions that are a function.
        """
        given = self.instructions if isinstance(self.instructions, str) else self.instructions(deps)
        return given if isinstance(given, str) else await given

    def unpriced(self, model: Model) -> list[str]:
        """The models with no known price that a run may call, its delegates' included.

        Args:
            model: The model that the agent itself would use.
        """
        names = list(unpriced(model))
        for delegate in self.delegates:
            names += delegate.unpriced(resolve_model(delegate.model, delegate.failover))
        return list(dict.fromkeys(names))
