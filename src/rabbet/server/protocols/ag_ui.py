"""The route of the AG-UI protocol."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rabbet.models import ToolSpec, UserMessage
from rabbet.server.auth import Caller
from rabbet.server.bodies import converted, read_body, to_json
from rabbet.server.chat.chat import USER_SUFFIX, Chat, Decision
from rabbet.server.chat.events import Finished
from rabbet.server.chat.messages import Draft
from rabbet.server.protocols.ag_ui_events import EventWriter, Json, user_content
from rabbet.server.runs import ChatId
from rabbet.server.service import Service
from rabbet.server.sse import EventStream, as_events


class Source(Struct, rename="camel"):
    type: str
    value: str
    mime_type: str | None = None


class Part(Struct, rename="camel"):
    type: str
    text: str = ""
    source: Source | None = None
    # The fields of a `binary` part, which earlier versions of the protocol have.
    mime_type: str = ""
    data: str | None = None
    url: str = ""
    filename: str | None = None


class Message(Struct, rename="camel"):
    role: str
    id: str | None = None
    content: Any = None
    tool_call_id: str = ""
    error: str | None = None


class PageTool(Struct):
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None


class Resume(Struct, rename="camel"):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class Body(Struct, rename="camel"):
    thread_id: ChatId
    run_id: str
    messages: list[Json]
    tools: list[PageTool] | None = None
    resume: list[Resume] | None = None
    state: Any = None


class _Plan(Struct):
    """The run to show, from where, and the messages that the client is to have before it."""

    run: str | None
    messages: list[Json]
    after: int = 0


async def send(request: Request, service: Service, caller: Caller) -> Response:
    body = await read_body(request, Body, service.rules.max_body)
    chat = Chat(service, caller, request.path_params["name"], body.thread_id)
    ids = {"threadId": body.thread_id, "runId": body.run_id}
    try:
        plan = await _plan(chat, body)
    except HTTPException as refusal:
        if not (body.resume and refusal.status_code in (409, 422)):
            raise
        return EventStream(_refuse(ids, refusal.detail))  # The protocol asks for this form.
    writer = EventWriter(ids, list(plan.messages), body.state)

    async def texts() -> AsyncGenerator[str, None]:
        snapshot = [] if plan.messages == body.messages else [writer.snapshot()]
        yield as_events([{"type": "RUN_STARTED", **ids}, *snapshot])
        if plan.run is None:
            yield as_events(writer.write([Finished("done")]))
            return
        async with aclosing(chat.events(plan.run, plan.after)) as batches:
            async for batch in batches:
                yield as_events(writer.write(batch))

    return EventStream(texts())


async def _refuse(ids: Json, why: str) -> AsyncGenerator[str, None]:
    error = {"type": "RUN_ERROR", "message": why, "code": "bad_resume"}
    yield as_events([{"type": "RUN_STARTED", **ids}, error])


async def _plan(chat: Chat, body: Body) -> _Plan:
    users = (at for at, each in enumerate(body.messages, 1) if each.get("role") == "user")
    asked_up_to = max(users, default=0)
    later = [converted(each, Message) for each in body.messages[asked_up_to:]]
    later = [each for each in later if each.role not in ("system", "developer")]
    decisions = [*map(_decision, body.resume or ()), *map(_result, later)]
    is_deciding = any(each.status == "resolved" for each in body.resume or ())
    latest = await chat.latest() if later or body.resume or not asked_up_to else None
    if asked_up_to and not later:
        newest = converted(body.messages[asked_up_to - 1], Message)
        message = _read(newest)
        # A client cannot send a message without cancelling the interrupts. The message denies them.
        if not (body.resume and latest and (is_deciding or await chat.began(latest, message))):
            tools = [
                ToolSpec(it.name, it.description, it.parameters or {"type": "object"})
                for it in body.tools or ()
            ]
            if is_deciding:
                raise HTTPException(409, "this chat has asked for nothing")
            return _Plan(await chat.send(newest.id, message, tools, again=False), body.messages)
    if latest is None:
        if later or body.resume:
            raise HTTPException(409, "this chat has no turn to go on with")
        return _Plan(None, body.messages)
    after, is_new = await chat.decide(latest.run, list(filter(None, decisions)))
    if is_new:
        return _Plan(latest.run, body.messages, after)
    if not asked_up_to:
        return _Plan(latest.run, await _history(chat))
    await chat.retry(latest)
    return _Plan(latest.run, body.messages[:asked_up_to])


async def _history(chat: Chat) -> list[Json]:
    """The chat's messages, up to the user's last one."""
    writer = EventWriter({}, [], None)
    for turn in (turns := await chat.history()):
        content = user_content(turn.message)
        writer.messages.append({"id": turn.run + USER_SUFFIX, "role": "user", "content": content})
        if turn is not turns[-1]:
            list(writer.write(turn.events))
    return writer.messages


def _read(message: Message) -> UserMessage:
    draft = Draft()
    if isinstance(message.content, str):
        return UserMessage(message.content)
    for part in converted(message.content, list[Part]):
        if part.type == "text":
            draft.add_text(part.text)
        elif (source := part.source) and source.type == "data":
            draft.add_base64(source.value, source.mime_type or "")
        elif part.data:
            draft.add_base64(part.data, part.mime_type, part.filename)
        else:
            draft.add_url(source.value if source else part.url, part.filename)
    return draft.message


def _decision(resume: Resume) -> Decision:
    """A payload is the answer itself, or has it as `approved`, `value` or `answer`."""
    value, reason = resume.payload, None
    if isinstance(value, dict):
        reason = converted(value.get("reason"), str | None)  # type: ignore[arg-type]
        value = next((value[key] for key in ("approved", "value", "answer") if key in value), None)
    return Decision(resume.interrupt_id, value, resume.status == "cancelled", reason)


def _result(message: Message) -> Decision | None:
    if message.role != "tool":
        return None
    content = message.content if isinstance(message.content, str) else to_json(message.content)
    return Decision(message.tool_call_id, content, bool(message.error), message.error, False)
