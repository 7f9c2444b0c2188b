"""`Role`: the agent that has a turn, with its model, tools and middleware ready for use."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from msgspec import Struct

from rabbet.agent.compaction import CompactWindow
from rabbet.agent.definition import AgentDefinition
from rabbet.agent.handoffs import Transfer, middleware_of
from rabbet.agent.history import Window
from rabbet.agent.middleware import Middleware, defines
from rabbet.agent.running import RunningTurn
from rabbet.agent.summaries import tokens_in
from rabbet.durable.call_results import result_text
from rabbet.models import Message, Model, ToolSpec
from rabbet.models.search import WEB_SEARCH
from rabbet.tools import SubmitTool, Tool, ToolError


class Role(Struct, kw_only=True):
    route: Sequence[AgentDefinition]
    """The agents from the one that was prompted to this one."""
    model: Model
    instructions: str
    tools: dict[str, Tool]
    collector: SubmitTool | None
    specs: Sequence[ToolSpec] = ()
    window: Window | CompactWindow = Window((), None)
    may_hand_off: bool = True
    model_wrappers: Sequence[Middleware] = ()
    tool_wrappers: Sequence[Middleware] = ()
    output_checks: Sequence[Middleware] = ()
    holds_stream: bool = False

    def __post_init__(self) -> None:
        tools = self.tools.values()
        self.specs = [t.spec for t in tools if self.may_hand_off or not isinstance(t, Transfer)]
        if middleware := middleware_of(self.route):
            self.model_wrappers = [each for each in middleware if defines(each, "wrap_model")]
            self.tool_wrappers = [each for each in middleware if defines(each, "wrap_tool")]
            self.output_checks = [each for each in middleware if defines(each, "check_output")]
            self.holds_stream = any(each.hold_stream for each in self.output_checks)

    @property
    def agent(self) -> AgentDefinition:
        return self.route[-1]

    def follow(self, earlier: Sequence[Message], run: RunningTurn) -> None:
        """An agent that does not shorten its history does as the one that handed off to it."""
        agent = next((each for each in self.route[::-1] if each.compact or each.trim), self.agent)
        if agent.compact is None:
            self.window = Window(earlier, agent.trim)
        else:
            fixed = tokens_in(self.instructions + result_text(self.specs))
            middleware = middleware_of(self.route)
            self.window = CompactWindow(agent.compact, earlier, fixed, self.model, middleware, run)


async def open_tools(
    agent: AgentDefinition, collector: SubmitTool | None, stack: AsyncExitStack
) -> dict[str, Tool]:
    found = [*agent.tools, *map(Transfer, agent.handoffs)]
    for toolset in agent.toolsets:
        found += await stack.enter_async_context(toolset.open())
    if collector:
        found.append(collector.tool)
    tools: dict[str, Tool] = {}
    for tool in found:
        is_taken = agent.web_search and tool.name == WEB_SEARCH
        if is_taken or tools.setdefault(tool.name, tool) is not tool:
            raise ToolError(f"{agent.name} has two tools named {tool.name!r}: rename one")
    return tools
