"""The route of the AG-UI protocol."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rabbet.server.auth import Caller
from rabbet.server.bodies import read_body
from rabbet.server.chat.chat import USER_SUFFIX, Chat
from rabbet.server.chat.decisions import decide
from rabbet.server.chat.events import Finished
from rabbet.server.protocols.ag_ui_events import EventWriter, Json, user_content
from rabbet.server.protocols.ag_ui_request import Body, said_in
from rabbet.server.service import Service
from rabbet.server.sse import EventStream, as_events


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
        plan = await _plan(service, chat, body)
    except HTTPException as refusal:
        if not (body.resume and refusal.status_code in (409, 422)):
            raise
        return EventStream(_refuse(ids, refusal.detail))  # The protocol asks for this form.
    writer = EventWriter(ids, list(body.messages), body.state)

    async def texts() -> AsyncGenerator[str, None]:
        snapshot = [] if plan.messages == body.messages else [writer.replace(plan.messages)]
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


async def _plan(service: Service, chat: Chat, body: Body) -> _Plan:
    said = said_in(body, chat.program)
    is_bare = not (said.has_reply or said.decisions)
    turn = await chat.turn_for(said.id, said.message) if said.message and not is_bare else None
    # A client cannot send a new message without cancelling the interrupts, which it denies anyway.
    only_cancels = all(each.is_refusal for each in said.decisions)
    if said.message and not (turn or said.has_reply) and only_cancels:
        return _Plan(await chat.send(said.id, said.message, said.tools, again=False), body.messages)
    if not (turn := turn or await chat.latest()):
        if said.message or said.decisions:
            raise HTTPException(409, "this chat has no turn to go on with")
        return _Plan(None, body.messages)
    if (after := await decide(service, turn.run, said.decisions)) is not None:
        return _Plan(turn.run, body.messages, after)
    if not said.message:  # The page has been loaded anew.
        return _Plan(turn.run, await _history(chat, turn.run))
    await chat.retry(turn)
    return _Plan(turn.run, said.asked)


async def _history(chat: Chat, last: str) -> list[Json]:
    """The chat's messages, up to the user's in the turn `last`."""
    writer = EventWriter({}, [], None)
    for turn in await chat.history():
        content = user_content(turn.message)
        writer.messages.append({"id": turn.run + USER_SUFFIX, "role": "user", "content": content})
        if turn.run == last:
            break
        list(writer.write(turn.events))
    return writer.messages
