"""A model that gives prepared replies, for testing agents without a server."""

from __future__ import annotations

import inspect
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct, structs

from rabbet.events import Tokens
from rabbet.models.codec import encode, is_object
from rabbet.models.messages import AssistantMessage, Call, Citation, Native
from rabbet.models.model import Arguments, Delta, ModelError, Reasoning, Reply, Request, Text, Usage
from rabbet.values.tags import with_tags

_WORD = re.compile(r"\S+\s*|\s+")
_UP_TO_A_BREAK = re.compile(r"[^, ]+[, ]*|[, ]+")


class ScriptedAnswer(Struct, frozen=True):
    """A typed answer in a script. It becomes a call of the `submit` tool."""

    value: Any


Part = str | Reasoning | Citation | Call | ScriptedAnswer | BaseException
ScriptedReply = Part | Sequence[Part]
Responder = Callable[[Request], ScriptedReply | Awaitable[ScriptedReply]]


def call(tool: str, /, **arguments: Any) -> Call:
    """A tool call for a script. For arguments that are not JSON, use `Call("", tool, text)`.

    Args:
        tool: The tool's name.
        **arguments: The call's arguments, as JSON data or values that convert to it.
    """
    return Call("", tool, _json(arguments))


def submit(value: Any) -> ScriptedAnswer:
    """A typed answer for a script.

    Args:
        value: The answer, as JSON data or as an instance of the agent's output type.
    """
    return ScriptedAnswer(value)


class ScriptedModel:
    """A model that gives prepared replies, and keeps the requests that it got in `requests`.

    Its token counts are made up: one for each word.

    Args:
        replies: The replies in order, or one function that is given each request and returns its
            reply. A reply is text, `call(…)`, `submit(…)`, `Reasoning("…")`, a `Citation`, an
            exception to raise, a list of those, or a function of the request that returns one.
        name: The model's name, as `provider/name`.
    """

    def __init__(
        self, replies: Iterable[ScriptedReply | Responder] | Responder, name: str = "scripted/model"
    ) -> None:
        self.name = name if "/" in name else f"scripted/{name}"
        self.requests: list[Request] = []
        self._responder = replies if callable(replies) else None
        script = () if callable(replies) else replies
        self._replies = iter([script] if isinstance(script, str) else script)
        self._calls = 0

    def __repr__(self) -> str:
        return f"<ScriptedModel {self.name}>"

    async def stream(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Yield the next reply word by word, and then whole. Raises `ModelError` if none is left.

        Args:
            request: The request, which is added to `requests`.
        """
        request = structs.replace(request, messages=[*request.messages], tools=[*request.tools])
        self.requests.append(request)
        texts, thoughts, cited = [], [], []
        calls: list[Call] = []
        for part in await self._next(request):
            if isinstance(part, BaseException):
                raise part
            if isinstance(part, str):
                texts.append(part)
                for word in _WORD.findall(part):
                    yield Text(word)
            elif isinstance(part, Citation):
                cited.append(part)
            elif isinstance(part, Reasoning):
                thoughts.append(part.text)
                for word in _WORD.findall(part.text) if request.partial else ():
                    yield Reasoning(word)
            else:
                made = self._call(part, request)
                for piece in _UP_TO_A_BREAK.findall(made.arguments) if request.partial else ():
                    yield Arguments(len(calls), made.name, piece)
                calls.append(made)
        native = Native(self.name, {"thinking": "".join(thoughts)}) if thoughts else None
        message = AssistantMessage("".join(texts), tuple(calls), native, citations=tuple(cited))
        prompt = _words(request.instructions, *(message.text for message in request.messages))
        tokens = Tokens(prompt, _words(*texts) + len(calls))
        provider, _, name = self.name.partition("/")
        yield Reply(message, Usage(provider, name, tokens), "tool_calls" if calls else "stop")

    async def _next(self, request: Request) -> Sequence[Part]:
        if (reply := next(self._replies, self._responder)) is None:
            raise ModelError(
                f"{self.name} has no reply left for request {len(self.requests)}: "
                "add one to its script"
            )
        given = reply(request) if callable(reply) else reply
        parts: Any = await given if inspect.isawaitable(given) else given
        return parts if isinstance(parts, list | tuple) else [parts]

    def _call(self, part: Call | ScriptedAnswer, request: Request) -> Call:
        if isinstance(part, ScriptedAnswer):
            part = Call("", "submit", _submitted(part.value, request))
        elif not isinstance(part, Call):
            raise TypeError(f"{part!r} is not a scripted reply: use text, call(…) or submit(…)")
        if part.id:
            return part
        self._calls += 1
        return structs.replace(part, id=f"call_{self._calls}")


def _submitted(value: Any, request: Request) -> str:
    """The arguments of a `submit` call. An answer that is no object is sent as `{"value": …}`."""
    text = _json(value)
    schema = next((tool.parameters for tool in request.tools if tool.name == "submit"), {})
    is_wrapper = list(schema.get("properties", ())) == ["value"]
    data = msgspec.json.decode(text)
    # A union is always wrapped, even if its classes have the one field `value`.
    is_class_of_union = is_wrapper and not isinstance(value, dict) and "title" not in schema
    if is_class_of_union or not is_object(text) or (is_wrapper and list(data) != ["value"]):
        data, value = {"value": data}, {"value": value}
    return encode(with_tags(data, value, schema)).decode()


def _json(value: Any) -> str:
    def dump(model: Any) -> Any:
        if not hasattr(model, "model_dump"):
            raise TypeError(f"a {type(model).__name__} cannot be scripted: give JSON data")
        return model.model_dump(mode="json", by_alias=True)

    return encode(msgspec.to_builtins(value, enc_hook=dump)).decode()


def _words(*texts: str) -> int:
    return sum(len(text.split()) for text in texts)
