"""OpenAI's Chat Completions, where `model` names a program. The client keeps the history."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rabbet.agent import Agent
from rabbet.agent.middleware import defines
from rabbet.events import Failure, Tokens
from rabbet.models import AssistantMessage, UserMessage
from rabbet.runtime.loading import Program
from rabbet.server.auth import Caller
from rabbet.server.bodies import json_response, read_body, to_json
from rabbet.server.chat.append_only import append_only
from rabbet.server.chat.events import Finished, Words, stable_id
from rabbet.server.chat.messages import Draft, input_of
from rabbet.server.chat.turns import follow_events, reader_for
from rabbet.server.problems import try_later
from rabbet.server.service import UNDER_WAY, Service
from rabbet.server.sse import DONE, EventStream, as_events

RETRY_SECONDS = 660
"""How long after a run's end its request may be retried: the official client waits 10 minutes."""

Json = dict[str, Any]


class Image(Struct):
    url: str


class File(Struct):
    file_data: str = ""
    filename: str | None = None


class Part(Struct):
    type: str
    text: str = ""
    image_url: Image | None = None
    file: File | None = None


class Message(Struct):
    role: str
    content: str | list[Part] | None = None


class StreamOptions(Struct):
    include_usage: bool = False


class Body(Struct):
    """Its other fields, such as `temperature` and `tools`, are the program's to choose."""

    model: str
    messages: list[Message]
    stream: bool | None = False
    stream_options: StreamOptions | None = None


async def models(request: Request, service: Service, caller: Caller) -> Response:
    return json_response({"object": "list", "data": list(map(_as_model, service.programs))})


async def model(request: Request, service: Service, caller: Caller) -> Response:
    return json_response(_as_model(service.program(request.path_params["name"]).name))


def _as_model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "rabbet"}


async def complete(request: Request, service: Service, caller: Caller) -> Response:
    body = await read_body(request, Body, service.rules.max_body)
    program = service.program(body.model)
    if not body.messages or body.messages[-1].role != "user":
        raise HTTPException(422, "the last of `messages` must be the user's")
    run = await _run_for(request, service, caller, program, body.messages)
    about = {"id": run, "created": int(time.time()), "model": program.name}
    path = f"{request.scope.get('root_path', '')}/runs/{run}"
    if body.stream:
        wants_usage = bool(body.stream_options and body.stream_options.include_usage)
        return EventStream(
            _chunks(service, program, about, path, wants_usage), {"X-Rabbet-Run": run}
        )
    result = await service.get(run).result()
    if not result.ok:
        raise _refusal(run, path, result.status, result.error)
    message = {"role": "assistant", "content": _as_content(result.to_dict().get("output"))}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return json_response(
        {**about, "object": "chat.completion", "choices": [choice], "usage": _usage(result.tokens)}
    )


async def _run_for(
    request: Request, service: Service, caller: Caller, program: Program, messages: list[Message]
) -> str:
    """A client's retry joins the run of its first attempt, so that no tool runs again."""
    key = request.headers.get("idempotency-key")
    mark = {"request": stable_id(caller.user, program.name, messages, key)}
    if key or request.headers.get("x-stainless-retry-count", "0") != "0":
        for first in await service.store.runs(tags=mark, limit=1):
            is_recent = not first.ended or first.ended > time.time() - RETRY_SECONDS
            if (key or is_recent) and caller.may_see(first):
                return first.run
    *earlier, newest = [_read(each, program) for each in messages if each.role != "tool"]
    assert isinstance(newest, UserMessage)
    history = [each for each in earlier if each not in (UserMessage(""), AssistantMessage(""))]
    options: Json = {"run_id": key and mark["request"], "tags": {**caller.tags, **mark}}
    if isinstance(program, Agent) and history:
        if _checks_input(program):
            newest = _as_one_message(history, newest)
        else:
            options["history"] = history
    input, media = input_of(program, newest)
    return (await service.begin(program, input, **media, **options)).id


def _read(message: Message, program: Program) -> UserMessage | AssistantMessage:
    """A system message counts as the user's, since the agent has its own instructions."""
    draft, content = Draft(program), message.content or ""
    for part in [Part("text", content)] if isinstance(content, str) else content:
        if part.image_url:
            draft.add_url(part.image_url.url)
        elif part.file:
            draft.add_url(part.file.file_data, part.file.filename)
        elif part.type == "text":
            draft.add_text(part.text)
        elif part.type != "refusal":
            raise HTTPException(415, f"a part of the type {part.type!r:.40} is not supported")
    return AssistantMessage(draft.message.text) if message.role == "assistant" else draft.message


def _checks_input(agent: Agent[Any]) -> bool:
    return any(defines(it, "check_input") for each in agent.team for it in each.middleware)


def _as_one_message(
    history: Sequence[UserMessage | AssistantMessage], newest: UserMessage
) -> UserMessage:
    """The history is the client's word too, so it must not get past the checks of the input."""
    lines = "\n\n".join(
        f"{'User' if isinstance(each, UserMessage) else 'Assistant'}: {each.text}"
        for each in history
    )
    files = [file for each in history if isinstance(each, UserMessage) for file in each.media]
    text = f"<earlier_messages>\n{lines}\n</earlier_messages>\n\n{newest.text}"
    return UserMessage(text, (*files, *newest.media))


async def _chunks(
    service: Service, program: Program, about: Json, path: str, wants_usage: bool
) -> AsyncGenerator[str, None]:
    run, about = about["id"], {**about, "object": "chat.completion.chunk"}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {**about, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    # Any other program's content is its output alone, which may have to be parsed.
    is_prose = isinstance(program, Agent) and all(each.output is None for each in program.team)
    events = follow_events(service, run, reader_for(program, run, 0, partial=False))
    reply, last = None, Finished("interrupted")
    yield as_events([chunk({"role": "assistant", "content": ""})])
    async with aclosing(append_only(events, program) if is_prose else events) as batches:
        async for batch in batches:
            text = ""
            for event in batch:
                if isinstance(event, Words) and is_prose:
                    text += ("" if reply in (None, event.reply) else "\n\n") + event.text
                    reply = event.reply
                elif isinstance(event, Finished):
                    last = event
            yield as_events([chunk({"content": text})] if text else [])
    if last.status != "done":
        refusal = _refusal(run, path, last.status, last.error)
        yield as_events([{"error": {"message": refusal.detail, "type": last.status}}])
        return
    ending = [] if is_prose else [chunk({"content": _as_content(last.output)})]
    ending.append(chunk({}, "stop"))
    if wants_usage:
        tokens = (await service.store.summary(run)).spend.tokens
        ending.append({**about, "choices": [], "usage": _usage(tokens)})
    yield as_events(ending) + DONE


def _refusal(run: str, path: str, status: str, error: Failure | None) -> HTTPException:
    if status in UNDER_WAY:  # The client's own retry joins the run, on the next server.
        return try_later(503, f"run {run} was interrupted, and goes on: see GET {path}")
    if status == "waiting" or error is None:
        why = f"run {run} waits, which this protocol cannot show: see GET {path}"
        return HTTPException(
            409, f"{why}, and answer with POST {path}/answer", {"X-Rabbet-Run": run}
        )
    code = {"blocked": 400, "stopped": 409, "provider": 502}.get(error.kind, 500)
    return HTTPException(code, f"{error.kind}: {error.message} (run {run})")


def _as_content(output: Any) -> str:
    return output if isinstance(output, str) else to_json(output)


def _usage(tokens: Tokens) -> Json:
    counts = {"prompt": tokens.prompt, "completion": tokens.completion, "total": tokens.total}
    return {f"{name}_tokens": count for name, count in counts.items()}
