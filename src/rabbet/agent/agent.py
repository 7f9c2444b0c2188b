"""`Agent`: a model, its instructions and its tools, ready to be prompted any number of times."""

from __future__ import annotations

import re
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Generic, TypedDict, Unpack, overload

from msgspec.structs import replace

from rabbet.agent.compaction import Compact
from rabbet.agent.conversations import Conversations, MemoryConversations, is_awaited
from rabbet.agent.definition import AgentDefinition
from rabbet.agent.delegate import Delegate
from rabbet.agent.handoffs import check_handoffs, transfer_name
from rabbet.agent.history import Trim
from rabbet.agent.inputs import earlier_messages, user_message
from rabbet.agent.middleware import Middleware, checked_list
from rabbet.agent.read_ahead import reading_ahead
from rabbet.agent.result import Output, Progress, Result, ResultChunk
from rabbet.agent.runner import Job, TurnRunner
from rabbet.arguments import check_options, check_type
from rabbet.blocking import block_on
from rabbet.durable.approvals import Approver, checked_approver
from rabbet.durable.budget import Budget
from rabbet.durable.importing import refuse_while_importing
from rabbet.durable.inside import is_in_workflow
from rabbet.durable.options import checked_tags
from rabbet.durable.scope import Scope, current_scope
from rabbet.events import Observer
from rabbet.models import Media, Message, Model, Settings, WebSearch
from rabbet.models.providers import PROVIDERS
from rabbet.models.search import WEB_SEARCH
from rabbet.sandbox import Sandbox, combined
from rabbet.tools import SUBMIT_TOOL, Tool, Toolset, as_tool, submit_tool
from rabbet.values.types import ValueType

if TYPE_CHECKING:
    from typing_extensions import TypeForm, TypeVar

    from rabbet.durable.options import AgentRunOptions
    from rabbet.durable.result import Run

    Deps = TypeVar("Deps", default=Any)
    GivenDeps = TypeVar("GivenDeps", default=Any)  # The type of `self` may not use `Deps` itself.
else:
    from typing import TypeVar

    Deps = TypeVar("Deps")


class _SharedOptions(TypedDict, total=False):
    """The keywords of `Agent` that have no bearing on its type, for the overloads to share."""

    description: str
    model: str | Model | None
    failover: Sequence[str | Model]
    settings: Settings | None
    tools: Iterable[Tool | Toolset | WebSearch | Agent[Any, Any] | Callable[..., Any]]
    max_steps: int
    retry: int
    budget: Budget | None
    approver: Approver | None
    conversations: Conversations | None
    trim: Trim | None
    middleware: Iterable[Middleware]
    handoffs: Iterable[Agent[Any, Any]]
    max_handoffs: int
    compact: Compact | None
    sandbox: Sandbox | bool | None


class PromptOptions(TypedDict, total=False):
    """The keywords of `Agent.prompt` besides `deps`. Its docstring describes them."""

    conversation: str | None
    history: Sequence[Message]
    media: Sequence[Media]
    model: str | Model | None
    approver: Approver | None
    tree: str | Path
    sandbox: Sandbox | bool | None
    observer: Observer | None
    run_id: str
    tags: Mapping[str, str]


class Agent(AgentDefinition, Generic[Output, Deps]):
    """A model, its instructions and its tools. One agent can run any number of turns at once.

    `Agent[Output, Deps]` is generic in the type of its answer and in that of its `deps`.

    Args:
        name: What runs, events and other agents call it.
        instructions: The system prompt, or a function of the run's `deps`, sync or async, that
            gives it.
        description: What another agent is told of this one, when it has it as a tool.
        model: `provider/name`, or a `Model`. By default RABBET_MODEL, else the embedded model.
        failover: The models to try in turn when `model` fails.
        settings: Temperature, reasoning and the like.
        tools: Functions, `@tool`s, built-in tools, `WebSearch()`, MCP servers and other agents.
        output: The answer's type. The agent then answers by calling `submit` with a value of that
            type. Without it, the answer is the text of the last reply.
        max_steps: The most model calls in one attempt.
        retry: How many more attempts to make after a `provider` or `schema` failure.
        budget: A cap on each turn's tokens or dollars, its retries and delegates included.
        approver: A function of the `PendingCall` that approves or denies it.
        conversations: Where to keep conversations, if not in memory or in the store.
        trim: A function that shortens the messages before each request.
        middleware: Checks and wrappers of its input, output, model calls and tool calls.
        handoffs: The agents to which it may hand the conversation over. To close a cycle, add to
            `agent.handoffs` afterwards.
        max_handoffs: The most hand-offs in one turn.
        compact: When to clear old tool results and summarise, so that requests stay small.
        sandbox: `True` or a `Sandbox`, to confine its `bash`, and that of its delegates and of
            the agents that it hands off to.
        deps_type: The type of the `deps` that its runs take, for type checkers.
    """

    def __class_getitem__(cls, types: Any) -> Any:
        # Before Python 3.13, a type variable has no default when the program runs.
        both = types if isinstance(types, tuple) else (types, Any)
        return super().__class_getitem__(both)  # type: ignore[misc]

    @overload  # With no output type, the answer is text.
    def __init__(
        self: Agent[str, GivenDeps],
        name: str,
        instructions: str | Callable[[GivenDeps], str | Awaitable[str]] | None = None,
        *,
        output: None = None,
        deps_type: type[GivenDeps] | None = None,
        **options: Unpack[_SharedOptions],
    ) -> None: ...

    @overload  # A Python type is the answer's type.
    def __init__(
        self,
        name: str,
        instructions: str | Callable[[Deps], str | Awaitable[str]] | None = None,
        *,
        output: TypeForm[Output],
        deps_type: type[Deps] | None = None,
        **options: Unpack[_SharedOptions],
    ) -> None: ...

    @overload  # A schema, or a type that is known only at run time, tells a checker nothing.
    def __init__(
        self: Agent[Any, GivenDeps],
        name: str,
        instructions: str | Callable[[GivenDeps], str | Awaitable[str]] | None = None,
        *,
        output: TypeForm[Any] | ValueType | dict[str, Any] | None,
        deps_type: type[GivenDeps] | None = None,
        **options: Unpack[_SharedOptions],
    ) -> None: ...

    def __init__(
        self,
        name: str,
        instructions: str | Callable[[Any], str | Awaitable[str]] | None = None,
        *,
        description: str = "",
        model: str | Model | None = None,
        failover: Sequence[str | Model] = (),
        settings: Settings | None = None,
        tools: Iterable[Tool | Toolset | WebSearch | Agent[Any, Any] | Callable[..., Any]] = (),
        output: TypeForm[Any] | ValueType | dict[str, Any] | None = None,
        max_steps: int = 100,
        retry: int = 0,
        budget: Budget | None = None,
        approver: Approver | None = None,
        conversations: Conversations | None = None,
        trim: Trim | None = None,
        middleware: Iterable[Middleware] = (),
        handoffs: Iterable[Agent[Any, Any]] = (),
        max_handoffs: int = 5,
        compact: Compact | None = None,
        sandbox: Sandbox | bool | None = None,
        deps_type: type[Any] | None = None,
    ) -> None:
        if max_steps < 1 or retry < 0:
            raise ValueError("max_steps must be 1 or more, and retry 0 or more")
        _check_model(model, name)
        check_type("settings", settings, isinstance(settings, Settings | None), "Settings(…)")
        check_type("budget", budget, isinstance(budget, Budget | None), "Budget(tokens=…, usd=…)")
        check_type("compact", compact, isinstance(compact, Compact | None), "Compact(above=…)")
        check_type("handoffs", handoffs, not isinstance(handoffs, Agent | str), "a list of agents")
        if compact and trim:
            raise ValueError("`compact` and `trim` both shorten the history: give one of them")
        self.name = name
        self.instructions = instructions or ""
        self.description = description
        self.model = model
        self.failover = (failover,) if isinstance(failover, str) else tuple(failover)
        self.settings = settings or Settings()
        tools = tuple(tools)
        self.web_search = _web_search_among(tools, name)
        self.toolsets = tuple(each for each in tools if isinstance(each, Toolset))
        self.tools = tuple(
            each.as_tool() if isinstance(each, Agent) else as_tool(each)
            for each in tools
            if not isinstance(each, Toolset | WebSearch)
        )
        self.output = output
        self.max_steps = max_steps
        self.retry = retry
        self.budget = budget
        self.approver = checked_approver(approver)
        self.trim = trim
        self.middleware = checked_list(middleware)
        self.handoffs = list(handoffs)
        self.max_handoffs = max_handoffs
        self.compact = compact
        self.sandbox = combined(sandbox)
        self.deps_type = deps_type
        self.own_conversations = conversations
        self.made_in = _module_being_run()
        self._memory = MemoryConversations()
        check_handoffs(self)
        self._check_names()

    def _check_names(self) -> None:
        names = [*(tool.name for tool in self.tools), *map(transfer_name, self.handoffs)]
        if self.web_search:
            names.append(WEB_SEARCH)
        if self.output is not None:
            submit_tool(
                self.output
            )  # A type that cannot be a schema is refused here, not in a run.
            names.append(SUBMIT_TOOL)
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"{self.name} has two tools named {twice[0]!r}: rename one")

    async def prompt(
        self, text: str, *, deps: Deps | None = None, **options: Unpack[PromptOptions]
    ) -> Result[Output]:
        """Run one turn in this process, with no store. For a turn that is durable, use `run`.

        Args:
            text: The user's message.
            deps: Whatever the tools need, as `context.deps`.
            conversation: The id of a conversation to go on with, and to add this turn to.
            history: Earlier messages, for a caller who keeps them itself.
            media: Images and PDFs that go with the message.
            model: The model for this turn, in place of the agent's.
            approver: The approver for this turn, in place of the agent's.
            tree: Where the built-in tools work. By default, the working directory.
            sandbox: `True` or a `Sandbox`, to confine `bash` in this turn.
            observer: A function that is called with each event of this turn and its delegates.
            run_id: An id of your own for the run.
            tags: Strings such as the user's id, which tools and middleware get as `context.tags`.

        Raises:
            AgentError: The turn failed.
        """
        async for chunk in self._turn(self._job(text, deps, options)):
            last = chunk
        assert isinstance(last, ResultChunk)
        return last.result

    def prompt_sync(
        self, text: str, *, deps: Deps | None = None, **options: Unpack[PromptOptions]
    ) -> Result[Output]:
        """`prompt`, for code that is not async. It works in a notebook too.

        Args:
            text: The user's message.
            deps: Whatever the tools need, as `context.deps`.
            **options: As for `prompt`.
        """
        return block_on(self.prompt(text, deps=deps, **options))

    def stream(
        self,
        text: str,
        *,
        deps: Deps | None = None,
        partial: bool = False,
        delegates: bool = False,
        **options: Unpack[PromptOptions],
    ) -> AsyncGenerator[Progress | ResultChunk[Output], None]:
        """Run one turn, yielding its text and tool calls as they come, and last its result.

        Args:
            text: The user's message.
            deps: Whatever the tools need, as `context.deps`.
            partial: Also yield the kinds `partial` (the typed answer so far), `reasoning`,
                `progress` (from tools) and `handoff`.
            delegates: Also yield the kind `delegate`, with the text of the agents that tools run.
            **options: As for `prompt`.
        """
        job = self._job(text, deps, options)
        job.streaming, job.partial, job.delegates = True, partial, delegates
        chunks = self._turn(job)
        if job.conversation is None or is_in_workflow():
            return chunks
        kept, id = self.conversations, job.conversation
        return reading_ahead(chunks, lambda: is_awaited(kept, id))

    async def run(
        self, text: str, *, deps: Deps | None = None, **options: Unpack[AgentRunOptions]
    ) -> Run[Output]:
        """Run one turn durably: it can wait for an approval for days, and survives a crash.

        A failure is a value: see `Run.ok` and `Run.error`.

        Args:
            text: The user's message.
            deps: Whatever the tools need, as `context.deps`. They are not stored, so a resume
                must be given them again.
            conversation: The id of a conversation in the store, to go on with and to add to.
            media: Images and PDFs that go with the message. They are stored with the run.
            history: Earlier messages, for a caller who keeps them itself. They are stored too.
            client_tools: Further tools, which the caller runs. The run waits for each result.
            **options: As for `Flow.run`: `ask="park"`, `tags`, `run_id`, `store` and the others.

        Raises:
            Refused: The run cannot start, for instance because the model's key is missing.
        """
        from rabbet.runtime.launch import launch  # The store loads only for those who use it.

        session = await launch(self, text, {**options, "deps": deps})
        return await session.run()

    def run_sync(
        self, text: str, *, deps: Deps | None = None, **options: Unpack[AgentRunOptions]
    ) -> Run[Output]:
        """`run`, for code that is not async.

        Args:
            text: The user's message.
            deps: Whatever the tools need, as `context.deps`.
            **options: As for `run`.
        """
        return block_on(self.run(text, deps=deps, **options))

    def as_tool(
        self, name: str | None = None, description: str | None = None, needs_approval: bool = False
    ) -> Tool:
        """A tool that hands this agent a task. Its usage counts in its caller's.

        Args:
            name: What the calling model calls it. By default, the agent's name.
            description: What the calling model is told. By default, the agent's description.
            needs_approval: Whether a person must approve each task.
        """
        return Delegate(self, self.prompt, name, description, needs_approval)

    def _turn(self, job: Job) -> AsyncGenerator[Progress | ResultChunk[Output], None]:
        if not is_in_workflow():
            return TurnRunner(self, job).run()
        from rabbet.runtime.launch import turn_in_workflow

        return turn_in_workflow(self, job)

    def _job(self, text: str, deps: Any, options: PromptOptions) -> Job:
        refuse_while_importing()
        check_options(options, PromptOptions, "deps")
        tags, sandbox = options.get("tags"), combined(options.get("sandbox"), self.sandbox)
        outer = (not is_in_workflow() and current_scope.get()) or Scope()
        return Job(
            message=user_message(text, options),
            outer=replace(
                outer,
                deps=outer.deps if deps is None else deps,
                approver=checked_approver(options.get("approver"))
                or self.approver
                or outer.approver,
                tree=Path(options["tree"]).absolute() if "tree" in options else outer.tree,
                tags={**outer.tags, **checked_tags(tags)} if tags else outer.tags,
                sandbox=outer.sandbox or sandbox,
            ),
            model=outer.model or options.get("model") or self.model,
            collector=None if self.output is None else submit_tool(self.output),
            earlier=earlier_messages(options),
            conversation=options.get("conversation"),
            run_id=options.get("run_id"),
            observer=options.get("observer"),
            overrides_model=bool(outer.model or options.get("model")),
            overrides_approver=bool(options.get("approver")),
        )

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"


def _web_search_among(tools: Sequence[object], agent: str) -> WebSearch | None:
    if any(each is WebSearch for each in tools):
        raise TypeError("write WebSearch(), with its brackets, among the tools")
    searches = [each for each in tools if isinstance(each, WebSearch)]
    if len(searches) > 1:
        raise ValueError(f"{agent} has WebSearch twice: give it once")
    return searches[0] if searches else None


def _module_being_run() -> str:
    """The module whose top level is running, where another process may find the agent again."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")) if frame else ""


def _check_model(model: object, name: str) -> None:
    """Other frameworks take the model first, which here would quietly mean the default one."""
    check_type("model", model, not isinstance(model, list | tuple), "one, and failover=[…]")
    named = re.fullmatch(r"([\w-]+)[:/](.+)", name)
    if model is None and named and named[1] in PROVIDERS:
        raise ValueError(f"the first argument is a name: write model='{named[1]}/{named[2]}'")
