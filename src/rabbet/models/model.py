"""The `Model` interface, with the requests that it takes and the deltas that it streams back."""

import re
from collections.abc import AsyncGenerator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from rabbet.errors import RabbetError
from rabbet.events import Tokens
from rabbet.models.messages import AssistantMessage, Message
from rabbet.models.search import WebSearch

FinishReason = Literal["stop", "tool_calls", "length", "filtered"]

LONGEST_NAME = 64
_NOT_PORTABLE = re.compile(r"^(?=[\d-]|$)|[^\w-]", re.ASCII)


def portable_name(name: str) -> str:
    """The closest tool name that every provider accepts.

    Args:
        name: Any text. It is cut to 64 characters, and those not allowed become `_`.
    """
    return _NOT_PORTABLE.sub("_", name[:LONGEST_NAME])[:LONGEST_NAME]


TRANSFER_PREFIX = "transfer_to_"


def transfer_tool(agent: str) -> str:
    """The name of the tool by which a model hands off to that agent."""
    return portable_name(TRANSFER_PREFIX + agent)


class ToolSpec(Struct, frozen=True, dict=True):
    """What a model is told about a tool.

    Attributes:
        name: The name by which the model calls it.
        description: What it does and when to use it.
        parameters: The JSON Schema of its arguments, with an object at the root.
    """

    name: str
    description: str
    parameters: dict[str, Any]

    @cached_property
    def encodings(self) -> dict[object, Any]:
        """A cache of this tool's JSON for each provider API, so that it is encoded only once."""
        return {}


class Settings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a model generates its reply. A setting that is None is left to the provider.

    Attributes:
        temperature: How random the sampling is.
        top_p: The share of probability from which tokens are sampled.
        max_tokens: The most tokens that one reply may have.
        stop: Texts at which the reply ends.
        reasoning: An effort such as "low" or "high", or a number of thinking tokens.
        cache: Whether to mark the prompt for caching, for providers that cache only when asked.
        extra: Fields that are merged into the request's body as they are.
    """

    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    stop: Sequence[str] = ()
    reasoning: str | int | None = None
    cache: bool = True
    extra: dict[str, Any] = {}

    def __post_init__(self) -> None:
        stop = (self.stop,) if isinstance(self.stop, str) else tuple(self.stop or ())
        force_setattr(self, "stop", stop)


class Request(Struct, frozen=True):
    """Everything that a model is given for one reply.

    Attributes:
        instructions: The system prompt.
        messages: The conversation so far.
        tools: The tools that the model may call.
        must_call: Whether the reply must be a tool call. One is forced if the provider allows that.
        settings: How the reply is generated.
        partial: Whether the stream may also have `Reasoning` and `Arguments`.
        web_search: How the provider may search the web for this reply, if it may.
    """

    instructions: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    must_call: bool = False
    settings: Settings = Settings()
    partial: bool = False
    web_search: WebSearch | None = None

    def replace(self, **changes: Any) -> "Request":
        """A copy with some fields changed.

        Args:
            **changes: The new values, such as `instructions=` or `tools=`.
        """
        return replace(self, **changes)


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """The tokens that one request used, and the model that it went to.

    Attributes:
        provider: The provider's name.
        model: The model's name as it was asked for, without its provider.
        tokens: The token counts.
        counted: False if the server gave no counts, so that the cost is unknown and not zero.
        billed: The cost in dollars, if the server itself reported one.
        searches: The web searches that the provider ran, and charges for by the piece.
    """

    provider: str
    model: str
    tokens: Tokens = Tokens()
    counted: bool = True
    billed: float | None = None
    searches: int = 0


class Text(Struct, frozen=True, gc=False):
    """A piece of a reply's text, as it is streamed.

    Attributes:
        text: The text that follows the earlier pieces.
    """

    kind: ClassVar[Literal["text"]] = "text"

    text: str


class Reasoning(Struct, frozen=True, gc=False):
    """A piece of a model's reasoning, or of the summary that its provider gives of it.

    Attributes:
        text: The text that follows the earlier pieces.
    """

    kind: ClassVar[Literal["reasoning"]] = "reasoning"

    text: str


class Arguments(Struct, frozen=True, gc=False):
    """A piece of a tool call's arguments, as they are streamed.

    Attributes:
        index: A number that tells the calls of one reply apart. The first to begin has 0.
        name: The tool's name.
        text: The JSON text that follows the call's earlier pieces.
    """

    index: int
    name: str
    text: str


class Reset(Struct, frozen=True):
    """An attempt failed and another follows, so the pieces streamed so far should be dropped.

    Attributes:
        reason: The error that ended the attempt.
        usage: What the failed attempt is known to have used.
        failover: Whether the next attempt goes to another model.
    """

    kind: ClassVar[Literal["reset"]] = "reset"

    reason: str
    usage: Usage | None = None
    failover: bool = False


class Reply(Struct, frozen=True, omit_defaults=True):
    """The last delta of a stream, which holds the whole reply.

    Attributes:
        message: The reply's text and tool calls.
        usage: What the request used.
        finish_reason: Why the model stopped writing.
        refusal: The provider's reason for a `filtered` reply, if it gave one.
    """

    message: AssistantMessage
    usage: Usage
    finish_reason: FinishReason
    refusal: str = ""


Delta = Text | Reasoning | Arguments | Reset | Reply

Trouble = Literal["transient", "quota", "overflow", "refused"]


class ModelError(RabbetError):
    """A request to a model failed.

    Args:
        message: One line that says what happened and, if known, what to do. It has no API key.
        trouble: The category. `transient` is worth a retry, `quota` means the account has run out,
            `overflow` means the context window is full, and `refused` is anything else.
        retry_after: The seconds that the server asked us to wait, if it did.
        usage: What the failed request is known to have used.
    """

    def __init__(
        self,
        message: str,
        trouble: Trouble = "refused",
        *,
        retry_after: float | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.trouble = trouble
        self.retry_after = retry_after
        self.usage = usage


class ModelUnavailable(ModelError):
    """A model cannot be used at all: its provider is unknown, or a key or an extra is missing.

    It is raised before any request is sent, and takes the arguments of `ModelError`.
    """


def refusal_error(model: str, reply: Reply) -> ModelError:
    """A `filtered` reply as an error, for callers that need an answer."""
    why = " ".join(f"{reply.refusal} {reply.message.text}".split())
    message = f"{model} ended in a refusal, from the model or its provider's filter"
    return ModelError(f"{message}: {why:.300}" if why else message, usage=reply.usage)


def cannot_search(why: str) -> ModelError:
    return ModelError(
        f"{why}: name a model that has it, such as one of anthropic/, openai/ or google/, "
        "or give the agent a search tool of your own"
    )


class Model(Protocol):
    """A language model. Any object with this `name` and `stream` can be given to an agent."""

    @property
    def name(self) -> str:
        """The model's name, as `provider/name`."""

    def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Yield any number of `Text` and `Reset`, then exactly one `Reply`, or raise `ModelError`.

        If the request is `partial`, there may also be `Reasoning` and `Arguments`.

        Args:
            request: The conversation, the tools and the settings.
        """


def name_of(model: str | Model) -> str:
    """A model's name, as `provider/name`.

    Args:
        model: A model, or its name, which is returned as it is.
    """
    return model if isinstance(model, str) else model.name
