"""The routes of the Vercel AI SDK's UI message stream, versions 6 and 7."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from msgspec import Struct, field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rabbet.models import ToolSpec, UserMessage
from rabbet.runtime.loading import Program
from rabbet.server.auth import Caller
from rabbet.server.bodies import converted, json_response, read_body
from rabbet.server.chat.append_only import append_only
from rabbet.server.chat.chat import USER_SUFFIX, Chat
from rabbet.server.chat.decisions import Decision, decide
from rabbet.server.chat.messages import Draft, data_url
from rabbet.server.protocols.vercel_parts import PartWriter, parts_of
from rabbet.server.runs import ChatId
from rabbet.server.service import Service
from rabbet.server.sse import DONE, EventStream, as_events

_NOT_OURS = "the last message must be the user's, or one of this chat's answers"


class Approval(Struct):
    id: str
    approved: bool | None = None
    reason: str | None = None


class Part(Struct, rename="camel"):
    type: str
    text: str = ""
    url: str = ""
    filename: str | None = None
    media_type: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    approval: Approval | None = None
    output: Any = None
    error_text: str | None = None


class Message(Struct):
    role: str
    parts: list[Part]
    id: str | None = None


class PageTool(Struct):
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object"})


class Body(Struct, rename="camel"):
    id: ChatId
    messages: list[Any] = []
    message: Any = None
    """The newest alone, from a page that does not send the history."""
    trigger: str = "submit-message"
    message_id: str | None = None
    """The newest message's own id, if it has been edited."""
    tools: dict[str, PageTool] = {}


async def send(request: Request, service: Service, caller: Caller) -> Response:
    body = await read_body(request, Body, service.rules.max_body)
    chat = Chat(service, caller, request.path_params["name"], body.id)
    if not (body.message or body.messages):
        raise HTTPException(422, "`messages` is empty")
    newest = converted(body.message or body.messages[-1], Message)
    if newest.role == "user":
        tools = [ToolSpec(name, it.description, it.parameters) for name, it in body.tools.items()]
        is_edit = body.message_id is not None and body.message_id == newest.id
        again = is_edit or body.trigger == "regenerate-message"
        return _stream(
            service,
            chat,
            await chat.send(newest.id, _read(newest, chat.program), tools, again=again),
        )
    run = (newest.id and await chat.turn(newest.id)) or await chat.latest()
    if newest.role != "assistant" or not run:
        raise HTTPException(409, _NOT_OURS)
    decisions = [_decision_in(part) for part in newest.parts]
    if (after := await decide(service, run.run, list(filter(None, decisions)))) is not None:
        return _stream(service, chat, run.run, after)
    if newest.id != run.run:
        raise HTTPException(409, _NOT_OURS)
    # The page goes on with the message that it has, after an error. It must get nothing twice.
    await chat.retry(run)
    return _stream(service, chat, run.run, 0, newest.parts)


async def rejoin(request: Request, service: Service, caller: Caller) -> Response:
    chat = _chat_of(request, service, caller)
    if (run := await chat.latest()) and await chat.has_news(run):
        return _stream(service, chat, run.run)
    return Response(status_code=204)


async def messages(request: Request, service: Service, caller: Caller) -> Response:
    found = []
    for turn in await _chat_of(request, service, caller).history():
        files = [
            {"type": "file", "mediaType": it.media_type, "filename": it.name, "url": data_url(it)}
            for it in turn.message.media
        ]
        parts = [*files, {"type": "text", "text": turn.message.text}]
        found.append({"id": turn.run + USER_SUFFIX, "role": "user", "parts": parts})
        if answer := parts_of(turn.events):
            found.append({"id": turn.run, "role": "assistant", "parts": answer})
    return json_response(found)


async def stop(request: Request, service: Service, caller: Caller) -> Response:
    await _chat_of(request, service, caller).stop()
    return Response(status_code=204)


def _chat_of(request: Request, service: Service, caller: Caller) -> Chat:
    id = converted(request.path_params["chat"], ChatId)
    return Chat(service, caller, request.path_params["name"], id)


def _read(message: Message, program: Program) -> UserMessage:
    draft = Draft(program)
    for part in message.parts:
        if part.type == "text":
            draft.add_text(part.text)
        elif part.type == "file":
            draft.add_url(part.url, part.filename, part.media_type)
    return draft.message


def _decision_in(part: Part) -> Decision | None:
    """Only the id and the decision are taken. The call that runs is the stored one."""
    if part.state == "approval-responded" and part.approval:
        approval = part.approval
        return Decision(approval.id, True, approval.approved is not True, approval.reason)
    if part.tool_call_id and part.state in ("output-available", "output-error"):
        has_failed = part.state == "output-error"
        return Decision(part.tool_call_id, part.output, has_failed, part.error_text, is_output=True)
    return None


def _stream(
    service: Service, chat: Chat, run: str, after: int = 0, held: list[Part] | None = None
) -> Response:
    batches = chat.events(run, after)
    if held or service.rules.ai_sdk < 7:
        shown = "".join(part.text for part in held or () if part.type == "text")
        batches = append_only(batches, chat.program, shown)
    writer = PartWriter({part.tool_call_id for part in held or () if part.tool_call_id})

    async def texts() -> AsyncGenerator[str, None]:
        # Every response of a turn has the run's id, so that the page keeps one message for it.
        yield as_events([{"type": "start", "messageId": run}, {"type": "start-step"}])
        async with aclosing(batches):
            async for batch in batches:
                yield as_events(writer.write(batch))
        yield DONE

    return EventStream(texts(), {"X-Vercel-AI-UI-Message-Stream": "v1"})
