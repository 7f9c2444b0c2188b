"""Tool calling for small models that have no support for it.

Small models ignore tools, and their chat templates drop them. So the tools are described in the
system prompt, and decoding is constrained to `{"name": …, "arguments": …}` or, where text will do,
`{"answer": …}`. Where only one tool can be called, the reply is just its arguments, which small
models fill in far better. The history shows earlier replies in the same form.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from rabbet.models.embedded.bounds import bounded
from rabbet.models.messages import AssistantMessage, Message, ToolMessage, UserMessage
from rabbet.models.model import ModelError, Request, Settings, ToolSpec

TEMPERATURE = 0.3
TEXT_TOKENS = 1024
CALL_TOKENS = 4096
ANSWER_CHARACTERS = 1500

_REPETITION_PENALTY = {"dry_multiplier": 0.8, "dry_allowed_length": 4, "dry_penalty_last_n": 128}
_ANSWER = re.compile(r'\s*\{\s*"answer"\s*:\s*"((?:[^"\\]|\\[^u]|\\u.{4})*)')
_CALL = re.compile(r'\s*\{\s*"name"\s*:\s*("(?:[^"\\]|\\.)*")\s*,\s*"arguments"\s*:\s*')


def as_plain_chat(request: Request, without: str | None = None) -> Request:
    """Rewrite a request as plain user and assistant turns, which any chat template accepts.

    The reply cannot be a call of the tool named `without`.
    """
    instructions = "\n\n".join(filter(None, (request.instructions, _describe_tools(request))))
    turns = [_turn(message, request) for message in request.messages]
    messages = [
        role(_escape_special_tokens("\n\n".join(text for _, text in run)))
        for role, run in groupby(turns, key=lambda turn: turn[0])
    ]
    instructions, settings = _escape_special_tokens(instructions), _settings(request, without)
    return Request(instructions, messages, settings=settings, partial=request.partial)


def answer_so_far(written: str) -> str:
    """The text so far in an unfinished `{"answer": …}`, without any half-written character."""
    answer = _ANSWER.match(written)
    text = json.loads(f'"{answer[1]}"', strict=False) if answer else ""
    return text.encode(errors="ignore").decode()


def sole_tool(request: Request) -> ToolSpec | None:
    """The tool that the reply must call, if there is no other choice."""
    return request.tools[0] if request.must_call and len(request.tools) == 1 else None


def call_so_far(written: str, request: Request) -> tuple[str, str] | None:
    """The call that a reply makes, or has begun to make."""
    sole = sole_tool(request)
    return (sole.name, written) if sole and written else read_call(written)


def read_call(written: str) -> tuple[str, str] | None:
    """A call's name and arguments as written, even unfinished ones, which are refused later."""
    call = _CALL.match(written)
    if call is None:
        return None
    arguments = written[call.end() :]
    try:
        _, end = json.JSONDecoder().raw_decode(arguments)
    except ValueError:
        return json.loads(call[1]), arguments or "{"  # Empty text would be read as `{}`.
    return json.loads(call[1]), arguments[:end]


def _describe_tools(request: Request) -> str:
    if not request.tools:
        return ""
    if tool := sole_tool(request):
        return f"{tool.description}\nReply in JSON with this schema: {_json(tool.parameters)}"
    lines = ["You have these tools."]
    for tool in request.tools:
        lines.append(f"- {tool.name}: {tool.description} Arguments: {_json(tool.parameters)}")
    lines.append('To call one, reply {"name": TOOL, "arguments": {...}}.')
    if not request.must_call:
        lines.append('When you know the answer, reply {"answer": TEXT}.')
    return "\n".join(lines)


def _turn(message: Message, request: Request) -> tuple[type[UserMessage | AssistantMessage], str]:
    if isinstance(message, ToolMessage):
        outcome = "failed" if message.is_error else "returned"
        unseen = "\n(You read text only, so you cannot see the attachments.)" * bool(message.media)
        return UserMessage, f"The tool {message.name} {outcome}: {message.text}{unseen}"
    if isinstance(message, AssistantMessage):
        return AssistantMessage, "\n".join(_replies(message, request))
    if message.media:
        raise ModelError("the embedded model reads text only: name another for images and PDFs")
    return UserMessage, message.text


def _replies(message: AssistantMessage, request: Request) -> Iterator[str]:
    sole = sole_tool(request)
    if message.text:
        yield _json({"answer": message.text}) if request.tools and not sole else message.text
    for call in message.calls:
        arguments = call.arguments or "{}"
        named = f'{{"name": {_json(call.name)}, "arguments": {arguments}}}'
        yield arguments if sole and call.name == sole.name else named


def _escape_special_tokens(text: str) -> str:
    """llama.cpp would read `<|im_end|>` in a message as the token that ends it."""
    return text.replace("<|", "<\N{ZERO WIDTH SPACE}|")


def _settings(request: Request, without: str | None) -> Settings:
    given = request.settings
    extra: dict[str, Any] = dict(_REPETITION_PENALTY)
    # A model that can think, such as SmolLM3, does so by default, and on a CPU that takes minutes.
    extra["chat_template_kwargs"] = {"enable_thinking": given.reasoning not in (None, "none")}
    if request.tools:
        schema = {"anyOf": list(_possible_replies(request, without))}
        extra["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    return replace(
        given,
        temperature=TEMPERATURE if given.temperature is None else given.temperature,
        max_tokens=given.max_tokens or (CALL_TOKENS if request.tools else TEXT_TOKENS),
        extra=extra | given.extra,
    )


def _possible_replies(request: Request, without: str | None) -> Iterator[dict[str, Any]]:
    if sole := sole_tool(request):
        yield bounded(sole.parameters)
        return
    stuck_on = _repeated_tool(request.messages)
    for tool in request.tools:
        if tool.name not in (stuck_on, without):
            yield _object_schema(name={"const": tool.name}, arguments=bounded(tool.parameters))
    if not request.must_call:
        yield _object_schema(answer={"type": "string", "maxLength": ANSWER_CHARACTERS})


def repeats_last_call(request: Request, reply: AssistantMessage) -> bool:
    """Whether the reply makes again the very call that has just succeeded, as small models do."""
    match request.messages[-2:], reply.calls:
        case [AssistantMessage(calls=[last]), ToolMessage(is_error=False)], [new]:
            is_same = (new.name, new.arguments.split()) == (last.name, last.arguments.split())
            return is_same and not sole_tool(request)
    return False


def _repeated_tool(messages: Sequence[Message]) -> str | None:
    """The tool that gave the same result twice running. A small model would call it for ever."""
    match messages[-3:]:
        case [ToolMessage() as first, AssistantMessage(), ToolMessage(is_error=False) as second]:
            if (first.name, first.text) == (second.name, second.text):
                return second.name
    return None


def _object_schema(**fields: Any) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": [*fields]}


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
