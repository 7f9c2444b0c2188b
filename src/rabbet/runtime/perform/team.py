"""From agent files to `Agent`s: their tools, skills, servers, middleware and one another."""

import asyncio
import copy
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from rabbet.agent import Agent, Compact, Middleware
from rabbet.agent.delegate import whole_output
from rabbet.flow.check import Missing, snapshot_agent
from rabbet.flow.faults import FlowFaults
from rabbet.flow.nodes import AgentSpec, team_of
from rabbet.flow.snapshot import Snapshot
from rabbet.models import Model, Settings, ToolSpec, WebSearch, default_model_name
from rabbet.models.search import WEB_SEARCH
from rabbet.runtime.catalogue import python_tool
from rabbet.runtime.catalogue.python_classes import find_class
from rabbet.runtime.catalogue.python_middleware import find_middleware
from rabbet.runtime.catalogue.python_tools import PythonTools
from rabbet.tools import Context, Tool, ToolError, Toolset
from rabbet.tools.builtin import BUILTIN_NAMES, builtin_tools
from rabbet.values import json_schema, mismatch
from rabbet.values.types import EnumType, Field, ObjectType, StringType

DELEGATE_LEVELS = 2
DELEGATES_AT_ONCE = 4


class Team:
    """The agents of one snapshot. `default_model` is for those that nothing else gives one."""

    def __init__(
        self, snapshot: Snapshot, default_model: str | None = None, tree: Path | None = None
    ) -> None:
        self.snapshot = snapshot
        self._default_model = default_model
        self._tree = tree
        self._specs: dict[str, AgentSpec] = {}
        self._python_tools: dict[str, Tool] = {}
        self._tools: dict[str, list[Tool | Toolset | WebSearch]] = {}
        self._classes: dict[str, type] = {}
        self._middleware: dict[str, Middleware] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.snapshot.agents)

    def spec(self, name: str) -> AgentSpec:
        if name not in self._specs:
            self._specs[name] = snapshot_agent(self.snapshot, name)
        return self._specs[name]

    def model_of(self, name: str, model: str | Model | None) -> str | Model:
        return model or self.spec(name).model or self._default_model or default_model_name()

    def python_tool(self, name: str) -> Tool:
        if name not in self._python_tools:
            self._python_tools[name] = python_tool(self.snapshot.roots, name)
        return self._python_tools[name]

    def python_class(self, name: str) -> type:
        if name not in self._classes:
            self._classes[name] = find_class(self.snapshot.roots, name)
        return self._classes[name]

    def middleware(self, name: str) -> Middleware:
        if name not in self._middleware:
            try:
                self._middleware[name] = find_middleware(PythonTools(self.snapshot.roots), name)
            except FlowFaults as broken:
                raise LookupError(str(broken)) from None
        return self._middleware[name]

    def agent(
        self,
        name: str,
        model: str | Model | None = None,
        level: int = 0,
        *,
        sandboxed: bool = False,
    ) -> Agent[str]:
        """`model` overrides the files', for its delegates and hand-offs too.

        A lost tool or middleware, its own or that of one that it may hand off to, is a
        `LookupError`.
        """
        specs = team_of(name, self.spec)
        sandboxed = sandboxed or bool(specs[name].sandbox)
        # The others get no default, so that they have the model of the one that hands off to them.
        models = {each: model or spec.model for each, spec in specs.items()}
        models[name] = self.model_of(name, model)
        agents = {each: self._member(each, models[each], model, level, sandboxed) for each in specs}
        for each, spec in specs.items():
            agents[each].handoffs += (agents[target] for target in spec.handoffs)
        return agents[name]

    def _member(
        self,
        name: str,
        own: str | Model | None,
        model: str | Model | None,
        level: int,
        sandboxed: bool,
    ) -> Agent[str]:
        spec = self.spec(name)
        if name not in self._tools:
            self._tools[name] = self._equip(spec)
        tools = self._tools[name]
        if spec.bash_if_sandboxed and not (sandboxed or spec.sandbox):
            tools = [each for each in tools if not (isinstance(each, Tool) and each.name == "bash")]
        if "subagent" in spec.tools and level < DELEGATE_LEVELS:
            tools = [*tools, _approved(Subagent(self, spec, model, level + 1), spec)]
        agent: Agent[str] = Agent(
            name,
            spec.system_prompt,
            description=spec.description,
            model=own,
            failover=spec.failover,
            settings=Settings(
                temperature=spec.temperature, max_tokens=spec.max_tokens, reasoning=spec.thinking
            ),
            tools=tools,
            max_steps=spec.max_steps,
            sandbox=spec.sandbox,
            middleware=map(self.middleware, spec.middleware),
            max_handoffs=spec.max_handoffs,
            compact=Compact(**asdict(spec.compact)) if spec.compact else None,
        )
        agent._must_call_tool = spec.must_call_tool
        return agent

    def _equip(self, spec: AgentSpec) -> list[Tool | Toolset | WebSearch]:
        names = [name for name in dict.fromkeys(spec.tools) if name != "subagent"]
        if searches := self._providers_search(spec):
            names.remove(WEB_SEARCH)
        tools = builtin_tools(
            [name for name in names if name in BUILTIN_NAMES],
            readable=[Path(skill.path).parent for skill in spec.skills],
        )
        tools += [self.python_tool(name) for name in names if name not in BUILTIN_NAMES]
        servers = [_Servers(spec, self._tree)] if spec.mcp else []
        return [*(_approved(tool, spec) for tool in tools), *servers, *searches]

    def _providers_search(self, spec: AgentSpec) -> list[WebSearch]:
        """A Python tool named `web_search` comes first. A delegate's is not in the snapshot."""
        if WEB_SEARCH not in spec.tools or WEB_SEARCH in self.snapshot.tools:
            return []
        try:
            self.python_tool(WEB_SEARCH)
        except Missing:
            if WEB_SEARCH not in spec.approve:  # The provider would search without asking.
                return [WebSearch()]
        return []


class _Servers(Toolset):
    """The MCP servers of an agent's file, under its `approve`."""

    def __init__(self, spec: AgentSpec, tree: Path | None) -> None:
        from rabbet.tools.mcp import McpServer

        self._spec = spec
        try:
            self._servers = [McpServer.from_config(*entry, cwd=tree) for entry in spec.mcp.items()]
        except ValueError as error:
            raise LookupError(str(error)) from None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Sequence[Tool]]:
        spec, tools = self._spec, list[Tool]()
        async with AsyncExitStack() as stack:
            for server in self._servers:
                tools += await stack.enter_async_context(server.open())
            # A misspelt name must not let the tool that it meant run unapproved.
            if unknown := set(spec.approve) - {*spec.tools, *(tool.name for tool in tools)}:
                raise ToolError(f"{spec.name} has no tool {min(unknown)!r}: mend its `approve`")
            yield [_approved(tool, spec) for tool in tools]


def _approved(tool: Tool, spec: AgentSpec) -> Tool:
    if tool.name not in spec.approve:
        return tool
    guarded = copy.copy(tool)  # Other agents share the tool, and may not need a yes.
    guarded.needs_approval = True
    return guarded


class Subagent(Tool):
    """The built-in that hands a task to another agent."""

    idempotent = True  # The delegate's own turn is journalled, and goes on where it was cut off.

    def __init__(self, team: Team, caller: AgentSpec, model: str | Model | None, level: int):
        self._team = team
        self._model = model
        self._level = level
        self._slots = asyncio.Semaphore(caller.concurrency or DELEGATES_AT_ONCE)
        task = StringType(description="The whole task: the agent sees nothing else.")
        withheld = team.snapshot.withheld.get(caller.name, ())
        names = tuple(name for name in team.names if name not in withheld)
        self._arguments = ObjectType({"agent": Field(EnumType(names)), "task": Field(task)})
        roster = "\n".join(f"- {name}: {team.spec(name).description}" for name in names)
        description = f"Give another agent a task, and get its answer. The agents:\n{roster}"
        self.spec = ToolSpec("subagent", description, json_schema(self._arguments))

    def check(self, args: dict[str, Any]) -> None:
        if wrong := mismatch(args, self._arguments):
            raise ToolError(wrong)

    async def call(self, args: dict[str, Any], context: Context[Any]) -> Any:
        self.check(args)
        agent = self._team.agent(
            args["agent"], self._model, self._level, sandboxed=bool(context.sandbox)
        )
        async with self._slots:
            return whole_output(agent.name, await agent.prompt(args["task"]))
