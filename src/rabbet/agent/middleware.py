"""`Middleware`: a user's code around an agent's input, output, model calls and tool calls."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, Protocol

from msgspec import Struct

from rabbet.durable.scope import Scope
from rabbet.errors import Blocked as Blocked
from rabbet.errors import RabbetError
from rabbet.models import Delta, Message, Model, Request
from rabbet.tools import Context

METHODS = ("check_input", "check_output", "wrap_model", "wrap_tool")


class TryAgain(RabbetError):
    """Raise it in `check_output` or `wrap_model` to tell the model why it must answer again."""


class EndTurn(RabbetError):
    """Raise it in `wrap_model` or `wrap_tool` to end the turn with an answer of your own.

    Args:
        output: The turn's output: text, or a value of the agent's output type.
    """

    def __init__(self, output: Any) -> None:
        super().__init__("only `wrap_model` and `wrap_tool` can end a turn")
        self.output = output


class ToolRequest(Struct):
    """A tool call that a model has asked for, as `wrap_tool` gets it.

    Attributes:
        name: The tool's name.
        args: The arguments, as JSON data. Change them before `proceed` to run the tool with others.
        agent: The name of the agent that asked.
        count: How many calls of this tool the turn has asked for, up to and including this one.
        refused: How many of those, in earlier replies, were refused and so never ran.
        edit_progress: Is given each message of the tool's `context.progress`, and returns the one
            to show. To add to it, set a function that calls the old one.
    """

    name: str
    args: dict[str, Any]
    agent: str = ""
    count: int = 1
    refused: int = 0
    edit_progress: Callable[[str], str] = str


class ProceedToModel(Protocol):
    def __call__(self, request: Request, model: str | Model | None = None) -> AsyncIterator[Delta]:
        """Send the request on, to `model` if one is given."""


ProceedToTool = Callable[[ToolRequest], Awaitable[Any]]


class Middleware:
    """Subclass it, and define any of the four methods. Each may raise `Blocked`.

    In an agent's list, the first middleware is the outermost: it is the first to see what goes in,
    and the last to see what comes out. One object serves many turns at once.
    """

    hold_stream = True
    """Whether streams show nothing of the model's words until `check_output` has passed them."""

    def check_input(self, text: str, context: Context[Any]) -> str | Awaitable[str | None] | None:
        """Give the text to use in place of the user's, before it is stored or sent.

        It may be sync or async. None leaves the text as it is.

        Args:
            text: The user's message.
            context: The run's `deps`, tags and working tree.
        """
        return text

    def check_output(self, output: Any, context: Context[Any]) -> Any:
        """Give the output to use in place of the model's, or raise `TryAgain`.

        It may be sync or async. None leaves the output as it is.

        Args:
            output: The typed answer; for an agent with no output type, its text.
            context: The run's `deps`, tags and working tree.
        """
        return output

    async def wrap_model(
        self, request: Request, context: Context[Any], proceed: ProceedToModel
    ) -> AsyncIterator[Delta]:
        """Yield what `proceed(request)` yields: pieces of the reply, and last a `Reply`.

        Args:
            request: One step's request. `request.replace(…)` gives a changed copy.
            context: The run's `deps`, tags and working tree.
            proceed: Sends a request on. `proceed(request, model=…)` sends it to another model.
        """
        async for delta in proceed(request):
            yield delta

    async def wrap_tool(
        self, call: ToolRequest, context: Context[Any], proceed: ProceedToTool
    ) -> Any:
        """Give the call's result, which is usually that of `await proceed(call)`.

        Args:
            call: The tool's name and arguments.
            context: The context that the tool will get.
            proceed: Has the call approved if it needs that, and makes it. It raises what the tool
                raises.
        """
        return await proceed(call)

    def _scope_for(self, scope: Scope) -> Scope:
        """The scope for a turn and all that it starts. Only Rabbet's own middleware changes it."""
        return scope

    def _conceal(self, message: Message) -> Message:
        """The message without what must be neither stored nor sent. Only `Redact` changes it."""
        return message


def concealed(middleware: Iterable[Middleware], message: Message) -> Message:
    """For a message that is stored, sent or digested where none of the four methods sees it."""
    for each in middleware:
        message = each._conceal(message)
    return message


def defines(middleware: Middleware, method: str) -> bool:
    found = getattr(middleware, method)
    return getattr(found, "__func__", None) is not getattr(Middleware, method)


def checked_list(given: Iterable[Middleware]) -> tuple[Middleware, ...]:
    """Refuse what would be passed over in silence, since that would leave an agent unguarded."""
    if isinstance(given, Middleware):
        raise TypeError(f"middleware is a list: write middleware=[{type(given).__name__}(…)]")
    for each in (all := tuple(given)):
        if isinstance(each, type):
            raise TypeError(f"{each.__name__} is a class: write middleware=[{each.__name__}()]")
        if not isinstance(each, Middleware):
            raise TypeError(f"{each!r:.80} is no middleware: subclass rabbet.Middleware")
        if not any(defines(each, method) for method in METHODS):
            raise TypeError(f"{type(each).__name__} must define one of {', '.join(METHODS)}")
    return all
