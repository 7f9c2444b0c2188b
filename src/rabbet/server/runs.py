"""The routes under `/runs`: starting, reading, following, answering, stopping and resuming."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct
from msgspec.structs import asdict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from rabbet.agent import Agent
from rabbet.durable.facts import OVER
from rabbet.runtime import Run, RunChunk, Workflow
from rabbet.runtime.loading import input_from_json
from rabbet.runtime.stream import StreamReader
from rabbet.runtime.takeover import stored_run
from rabbet.runtime.workflows.definition import NO_INPUT
from rabbet.server.auth import Caller
from rabbet.server.bodies import json_response, read_body, to_json
from rabbet.server.service import UNDER_WAY, Service
from rabbet.server.sse import EventStream
from rabbet.store import RunSummary
from rabbet.values.numbers import load_written

ChatId = Annotated[str, Meta(min_length=1, max_length=200)]
RunId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,199}$(?!\n)")]


class NewRun(Struct, forbid_unknown_fields=True):
    program: str
    input: Any = UNSET
    run: RunId | None = None
    conversation: ChatId | None = None
    tags: dict[str, str] | None = None


class NewAnswer(Struct, forbid_unknown_fields=True):
    value: str | bool
    visit: str | None = None
    reason: str | None = None
    result: Any = None


async def start(request: Request, service: Service, caller: Caller) -> Response:
    body = await read_body(request, NewRun, service.rules.max_body, load_written)
    program, waits = service.program(body.program), _flag(request, "wait")
    if body.input is UNSET and not isinstance(program, Workflow):
        raise HTTPException(422, f"{program.name} needs an `input`")
    if body.conversation and not isinstance(program, Agent):
        raise HTTPException(422, f"only an agent has a `conversation`, and {program.name} is none")
    chat: dict[str, Any] = (
        {"conversation": caller.own(body.conversation)} if body.conversation else {}
    )
    handle = await service.begin(
        program,
        NO_INPUT if body.input is UNSET else input_from_json(program, body.input),
        chat or None,
        run_id=body.run and caller.own(body.run),
        tags=caller.tags_with(body.tags or {}),
        **chat,
    )
    return await _standing(service, caller, handle.id, waits)


async def show(request: Request, service: Service, caller: Caller) -> Response:
    run = await _run_of(request, service, caller)
    return json_response(_shown(await stored_run(service.store, run.run), caller))


async def answer(request: Request, service: Service, caller: Caller) -> Response:
    run, waits = await _run_of(request, service, caller), _flag(request, "wait")
    body = await read_body(request, NewAnswer, service.rules.max_body)
    visit = body.visit
    if caller.user is not None:
        visit = await _wait_for_users(service, run.run, visit)
    handle = service.get(run.run)
    await handle.answer(body.value, visit=visit, reason=body.reason, result=body.result)
    return await _standing(service, caller, run.run, waits)


async def stop(request: Request, service: Service, caller: Caller) -> Response:
    run = await _run_of(request, service, caller)
    if run.status != "stopped":
        await service.get(run.run).stop()
    return json_response(_shown(await stored_run(service.store, run.run), caller))


async def resume(request: Request, service: Service, caller: Caller) -> Response:
    run, waits = await _run_of(request, service, caller), _flag(request, "wait")
    await service.resume(run.run)
    return await _standing(service, caller, run.run, waits)


async def events(request: Request, service: Service, caller: Caller) -> Response:
    run = await _run_of(request, service, caller)
    after = request.headers.get("last-event-id") or request.query_params.get("after") or None
    try:
        reader = StreamReader(after and after.removesuffix(_LAST), _flag(request, "partial"))
    except ValueError:
        raise HTTPException(400, f"{after!r:.80} is not the id of an event") from None
    if after and after.endswith(_LAST) and run.status in (*OVER, "waiting"):
        is_due, _ = await service.store.prospects(run.run)
        if not (is_due or await service.store.read_page(run.run, reader.next_seq - 1)):
            return Response(status_code=204)  # It tells an `EventSource` not to reconnect.
    batches = service.follow(run.run, reader)

    async def texts() -> AsyncGenerator[str, None]:
        async with aclosing(batches):
            async for batch in batches:
                yield "".join(_event(chunk.cursor, _as_data(chunk)) for chunk in batch)
        if (now := await stored_run(service.store, run.run)).status not in UNDER_WAY:
            last = {"kind": "result", "result": _shown(now, caller)}
            yield _event(f"{reader.seq + 1}.0{_LAST}", last)

    return EventStream(texts())


_LAST = ".end"
"""Marks the id of the event with which a stream ends."""


def _event(id: str, data: Any) -> str:
    return f"id: {id}\ndata: {to_json(data)}\n\n"


def _as_data(chunk: RunChunk) -> dict[str, Any]:
    fields = asdict(chunk)
    return {"kind": chunk.kind, **{name: fields[name] for name in fields if name != "usage"}}


async def _run_of(request: Request, service: Service, caller: Caller) -> RunSummary:
    id = request.path_params["run"]
    for stored in dict.fromkeys([caller.own(id), id]):
        if run := await service.find(stored, caller):
            return run
    raise HTTPException(404, f"there is no run {id!r:.220}")


async def _wait_for_users(service: Service, run: str, visit: str | None) -> str | None:
    """Whoever could settle a call in doubt could have a payment made twice, so a user cannot."""
    waits = [each.wait for each in await service.store.waits(run)]
    meant = [wait for wait in waits if visit is None or visit in (wait.id, wait.visit)]
    allowed = [wait for wait in meant if wait.kind != "doubt"]
    if len(allowed) == 1:
        return allowed[0].id
    if meant and not allowed:
        raise HTTPException(403, "only the application's operator can settle a call in doubt")
    paths = ", ".join(wait.visit for wait in waits)
    raise HTTPException(409, f"say with `visit` what is answered: {paths or 'nothing'} waits")


async def _standing(service: Service, caller: Caller, id: str, waits: bool) -> Response:
    if waits:
        return json_response(_shown(await service.get(id).result(), caller))
    run = _shown(await stored_run(service.store, id), caller)
    if run["status"] == "waiting" and "waiting" not in run:  # It is being taken up.
        run["status"] = "running"
    return json_response(run, 202)


def _shown(run: Run, caller: Caller) -> dict[str, Any]:
    return run.to_dict() | {"run": run.id.removeprefix(caller.own(""))}


def _flag(request: Request, name: str) -> bool:
    written = request.query_params.get(name, "false").lower()
    if written not in ("true", "1", "", "false", "0"):
        raise HTTPException(400, f"?{name}= is true or false")
    return written in ("true", "1", "")
