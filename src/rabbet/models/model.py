"""The `Model` interface: a request in, a stream of deltas out."""

import re
from collections.abc import AsyncGenerator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol

from msgspec import Struct
from msgspec.structs import force_setattr

from rabbet.errors import RabbetError
from rabbet.events import Tokens
from rabbet.models.messages import AssistantMessage, Message

FinishReason = Literal["stop", "tool_calls", "length", "filtered"]

LONGEST_NAME = 64
_NOT_PORTABLE = re.compile(r"^(?=[\d-]|$)|[^\w-]", re.ASCII)


def portable_name(name: str) -> str:
    """The nearest name for a tool that every provider takes."""
    return _NOT_PORTABLE.sub("_", name[:LONGEST_NAME])[:LONGEST_NAME]


class ToolSpec(Struct, frozen=True, dict=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """JSON Schema, with an object at its root."""

    @cached_property
    def encodings(self) -> dict[object, Any]:
        """Where a wire keeps its form of this tool, to encode it once and not once a step."""
        return {}


class Settings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a model samples. What is None is left to the provider."""

    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    stop: Sequence[str] = ()
    reasoning: str | int | None = None
    """An effort such as "low" or "high", or a number of thinking tokens."""
    cache: bool = True
    """Mark the prompt for caching, where the provider needs telling."""
    extra: dict[str, Any] = {}
    """Merged into the request's body as it is."""

    def __post_init__(self) -> None:
        stop = (self.stop,) if isinstance(self.stop, str) else tuple(self.stop or ())
        force_setattr(self, "stop", stop)


class Request(Struct, frozen=True):
    instructions: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    must_call: bool = False
    """The answer is a tool call: force one where the provider allows that."""
    settings: Settings = Settings()


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """What one request used, and of which model."""

    provider: str
    model: str
    """The name asked for, without its provider."""
    tokens: Tokens = Tokens()
    counted: bool = True
    """False where the server gave no counts, so that the cost is unknown and not zero."""
    billed: float | None = None
    """Dollars, where the server itself says."""


class Text(Struct, frozen=True, gc=False):
    kind: ClassVar[Literal["text"]] = "text"

    text: str


class Reset(Struct, frozen=True):
    """An attempt was given up and another follows: drop this step's text so far."""

    kind: ClassVar[Literal["reset"]] = "reset"

    reason: str
    usage: Usage | None = None
    """What the lost attempt is known to have used."""
    failover: bool = False
    """Whether the next attempt goes to another model."""


class Reply(Struct, frozen=True):
    """The last delta of a stream: the whole message."""

    message: AssistantMessage
    usage: Usage
    finish_reason: FinishReason


Delta = Text | Reset | Reply

Trouble = Literal["transient", "quota", "overflow", "refused"]


class ModelError(RabbetError):
    """A request failed. The message is one line, names the cure if one is known, and has no key."""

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
    """Known before any request: an unknown provider, or a missing key or extra."""


class Model(Protocol):
    @property
    def name(self) -> str:
        """`provider/name`."""

    def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Yield `Text` and `Reset`, then exactly one `Reply`; or raise `ModelError`."""


def name_of(model: str | Model) -> str:
    return model if isinstance(model, str) else model.name
