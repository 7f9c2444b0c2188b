"""`Agent`: a model, its instructions and its tools, ready to be prompted any number of times."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypedDict, Unpack

from msgspec.structs import replace

from rabbet.agent.conversations import Conversations, MemoryConversations, default_conversations
from rabbet.agent.delegate import Delegate
from rabbet.agent.history import Trim, whole
from rabbet.agent.result import Output, Progress, Result, ResultChunk
from rabbet.agent.run import Job, finish, run
from rabbet.arguments import MAX_INPUT_BYTES, check_items, check_options, check_type
from rabbet.blocking import block_on
from rabbet.durable.approvals import Approver
from rabbet.durable.budget import Budget
from rabbet.durable.scope import Scope, current_scope
from rabbet.events import Observer
from rabbet.models import Media, Message, Model, Settings, UserMessage, resolve_model, unpriced
from rabbet.models.providers import PROVIDERS
from rabbet.tools import SUBMIT_TOOL, Tool, Toolset, as_tool, submit_tool
from rabbet.values.types import ValueType

if TYPE_CHECKING:
    from typing_extensions import TypeForm


class PromptOptions(TypedDict, total=False):
    conversation: str | None
    """The id of a conversation to go on with, and to add this turn to."""
    history: Sequence[Message]
    """Earlier messages, for a caller who keeps them itself."""
    media: Sequence[Media]
    model: str | Model | None
    deps: Any
    """Whatever the tools need, as `context.deps`."""
    approver: Approver | None
    tree: str | Path
    """Where the built-in tools work; by default, the working directory."""
    observer: Observer | None
    """Hears the events of this run and its children."""
    run_id: str


class Agent(Generic[Output]):
    """With `output`, its answer is a `submit` call of that type; without, its last reply's text."""

    def __init__(
        self,
        name: str,
        instructions: str | Callable[[Any], str | Awaitable[str]] | None = None,
        *,
        description: str = "",
        model: str | Model | None = None,
        failover: Sequence[str | Model] = (),
        settings: Settings | None = None,
        tools: Iterable[Tool | Toolset | Agent[Any] | Callable[..., Any]] = (),
        output: TypeForm[Output] | ValueType | dict[str, Any] | None = None,
        max_steps: int = 100,
        retry: int = 0,
        budget: Budget | None = None,
        approver: Approver | None = None,
        conversations: Conversations | None = None,
        trim: Trim | None = None,
    ) -> None:
        if max_steps < 1 or retry < 0:
            raise ValueError("max_steps must be 1 or more, and retry 0 or more")
        _check_model(model, name)
        check_type("settings", settings, isinstance(settings, Settings | None), "Settings(…)")
        check_type("budget", budget, isinstance(budget, Budget | None), "Budget(tokens=…, usd=…)")
        self.name = name
        self.instructions = instructions or ""
        self.description = description
        self.model = model
        self.failover = (failover,) if isinstance(failover, str) else tuple(failover)
        self.settings = settings or Settings()
        tools = tuple(tools)
        self.toolsets = tuple(each for each in tools if isinstance(each, Toolset))
        self.tools = tuple(
            each.as_tool() if isinstance(each, Agent) else as_tool(each)
            for each in tools
            if not isinstance(each, Toolset)
        )
        self.output = output
        self.max_steps = max_steps
        self.retry = retry
        self.budget = budget
        self.approver = approver
        self.trim = trim
        self._conversations = conversations
        self._memory = MemoryConversations()

        names = [tool.name for tool in self.tools]
        if output is not None:
            submit_tool(output)  # A type that cannot be a schema is refused here, not in a run.
            names.append(SUBMIT_TOOL)
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"{name} has two tools named {twice[0]!r}: rename one")

    async def prompt(self, text: str, **options: Unpack[PromptOptions]) -> Result[Output]:
        """Run one turn. A failure raises `AgentError`."""
        return await finish(run(self, self._job(text, options, streaming=False)))

    def prompt_sync(self, text: str, **options: Unpack[PromptOptions]) -> Result[Output]:
        """`prompt`, for code that is not async. It works in a notebook too."""
        return block_on(self.prompt(text, **options))

    def stream(
        self, text: str, **options: Unpack[PromptOptions]
    ) -> AsyncGenerator[Progress | ResultChunk[Output], None]:
        """Run one turn, yielding its text and tool calls as they come, and last its result."""
        return run(self, self._job(text, options, streaming=True))

    def as_tool(
        self, name: str | None = None, description: str | None = None, needs_approval: bool = False
    ) -> Tool:
        """A tool that hands this agent a task. Its usage counts in its caller's."""
        return Delegate(self, name, description, needs_approval)

    @property
    def conversations(self) -> Conversations:
        if self._conversations is not None:
            return self._conversations
        return default_conversations() or self._memory

    async def instructions_for(self, deps: Any) -> str:
        given = self.instructions if isinstance(self.instructions, str) else self.instructions(deps)
        return given if isinstance(given, str) else await given

    def unpriced(self, model: Model) -> list[str]:
        """The models with no known price that a run on `model` may call, delegates' included."""
        names = list(unpriced(model))
        for delegate in (tool.agent for tool in self.tools if isinstance(tool, Delegate)):
            names += delegate.unpriced(resolve_model(delegate.model, delegate.failover))
        return list(dict.fromkeys(names))

    def _job(self, text: str, options: PromptOptions, *, streaming: bool) -> Job:
        check_type("a prompt", text, isinstance(text, str), "a string")
        if len(text.encode(errors="replace")) > MAX_INPUT_BYTES:
            raise ValueError("the prompt is larger than 10 MB: give the agent a tool that reads it")
        check_options(options, PromptOptions)
        media, history = options.get("media", ()), options.get("history", ())
        check_items("media", media, Media, "a list of Media(type, data)")
        check_items("history", history, Message, "messages, such as an earlier result.messages")
        outer = current_scope.get() or Scope()
        return Job(
            message=UserMessage(text, tuple(media)),
            outer=replace(
                outer,
                deps=options.get("deps", outer.deps),
                approver=options.get("approver") or self.approver or outer.approver,
                tree=Path(options["tree"]).absolute() if "tree" in options else outer.tree,
            ),
            model=options.get("model") or self.model,
            collector=None if self.output is None else submit_tool(self.output),
            earlier=whole(history),
            conversation=options.get("conversation"),
            streaming=streaming,
            run_id=options.get("run_id"),
            observer=options.get("observer"),
        )

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"


def _check_model(model: object, name: str) -> None:
    """Other frameworks take the model first, which here would quietly mean the default one."""
    check_type("model", model, not isinstance(model, list | tuple), "one, and failover=[…]")
    named = re.fullmatch(r"([\w-]+)[:/](.+)", name)
    if model is None and named and named[1] in PROVIDERS:
        raise ValueError(f"the first argument is a name: write model='{named[1]}/{named[2]}'")
