"""`AgentDefinition`: what an agent is made of, apart from the ways to run it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from rabbet.agent.conversations import Conversations, MemoryConversations, default_conversations
from rabbet.agent.history import Trim
from rabbet.agent.middleware import Middleware
from rabbet.durable.approvals import Approver
from rabbet.durable.budget import Budget
from rabbet.models import Model, Settings, WebSearch, resolve_model, unpriced
from rabbet.models.prices import unpriced_searches
from rabbet.sandbox import Sandbox
from rabbet.tools import Tool, Toolset

if TYPE_CHECKING:
    from rabbet.agent.compaction import Compact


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
    web_search: WebSearch | None
    output: Any
    max_steps: int
    retry: int
    budget: Budget | None
    approver: Approver | None
    trim: Trim | None
    middleware: tuple[Middleware, ...]
    handoffs: list["AgentDefinition"]
    max_handoffs: int
    compact: "Compact | None"
    sandbox: Sandbox | None
    deps_type: type[Any] | None
    own_conversations: Conversations | None
    made_in: str
    """The module whose top level was running when the agent was made."""
    _memory: MemoryConversations
    _must_call_tool = False
    """An agent file's `mustCallTool`."""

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

    @property
    def team(self) -> list["AgentDefinition"]:
        """This agent, and every one that hand-offs can lead to from it."""
        team = [self]
        for agent in team:
            for target in agent.handoffs:
                if not isinstance(target, AgentDefinition):
                    raise TypeError(f"the handoffs of {agent.name} must be agents, not {target!r}")
                if target not in team:
                    team.append(target)
        return team

    @property
    def reach(self) -> list["AgentDefinition"]:
        """This agent, and every one that hand-offs and delegation can lead to from it."""
        found = [self]
        for agent in found:
            found += (each for each in (*agent.handoffs, *agent.delegates) if each not in found)
        return found

    def output_of(self, name: str) -> Any:
        """The type of a turn's answer.

        Args:
            name: The agent of the `team` that ends the turn. Its own type comes first.
        """
        own = next((agent.output for agent in self.team if agent.name == name), None)
        return self.output if own is None else own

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
        if self.web_search:
            names += (f"`searches` on {name}" for name in unpriced_searches(model))
        if self.compact and self.compact.model:
            names += unpriced(resolve_model(self.compact.model))
        for delegate in self.delegates:
            names += delegate.unpriced(resolve_model(delegate.model, delegate.failover))
        return list(dict.fromkeys(names))
