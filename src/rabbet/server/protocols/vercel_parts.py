"""A chat's events as the chunks of a UI message stream, and as the parts of a stored message."""

from collections.abc import Iterable, Iterator
from typing import Any

from rabbet.durable.call_results import result_text
from rabbet.server.chat.events import (
    Called,
    Event,
    Finished,
    Note,
    Output,
    ReplyEnded,
    Retracted,
    Returned,
    Words,
    stable_id,
)

Json = dict[str, Any]


class PartWriter:
    """It begins inside a step. `known_calls` are the ids of those that the page has already."""

    def __init__(self, known_calls: set[str]) -> None:
        self._known_calls = known_calls
        self._unsettled: set[str] = set()
        self._reply: str | None = None
        self._is_step_empty = True
        self._open: tuple[str, str] | None = None
        """The kind and the id of the part that is being written."""

    def write(self, events: Iterable[Event]) -> Iterator[Json]:
        for event in events:
            if isinstance(event, Words | ReplyEnded) and event.reply != self._reply:
                yield from self._next_step()
                self._reply = event.reply
            match event:
                case Words(reply, kind, text):
                    if self._open != (part := (kind, f"{reply}-{kind}")):
                        yield from self._close()
                        self._open, self._is_step_empty = part, False
                        yield {"type": f"{kind}-start", "id": part[1]}
                    yield {"type": f"{kind}-delta", "id": part[1], "delta": text}
                case ReplyEnded():
                    yield from self._close()
                case Retracted(reply) if reply == self._reply:
                    self._open = None
                    yield {"type": "reset-step"}
                case Called():
                    yield from self._call(event)
                case Returned():
                    self._unsettled.discard(event.id)
                    yield _result(event)
                case Output(value):
                    yield {"type": "data-output", "id": "output", "data": value}
                case Note():
                    yield _note(event)
                case Finished():
                    yield from self._finish(event)

    def _call(self, call: Called) -> Iterator[Json]:
        if call.id not in self._known_calls:
            self._unsettled.add(call.id)
            self._is_step_empty = False
            yield {
                "type": "tool-input-available",
                "toolCallId": call.id,
                "toolName": call.name,
                "input": call.args,
                "providerExecuted": not call.by_client,
            }

    def _finish(self, finished: Finished) -> Iterator[Json]:
        yield from self._close()
        # A page sends its decisions only when they settle the last step, which a delegate's own
        # call would keep open.
        if finished.pending and self._unsettled:
            yield from self._next_step()
        for pending in finished.pending:
            if not pending.is_shown:
                yield from self._call(pending.call)
            if pending.wait.kind == "approval":
                ids = {"approvalId": pending.id, "toolCallId": pending.call.id}
                yield {"type": "tool-approval-request", **ids}
        yield {"type": "finish-step"}
        if finished.status == "stopped":
            yield {"type": "abort"}
        elif finished.error:
            yield {"type": "error", "errorText": f"{finished.error.kind}: {finished.error.message}"}
        else:
            waits = "tool-calls" if finished.pending else "other"
            yield {"type": "finish", "finishReason": "stop" if finished.status == "done" else waits}

    def _next_step(self) -> Iterator[Json]:
        yield from self._close()
        if not self._is_step_empty:
            self._is_step_empty = True
            yield from ({"type": "finish-step"}, {"type": "start-step"})

    def _close(self) -> Iterator[Json]:
        if part := self._open:
            self._open = None
            yield {"type": f"{part[0]}-end", "id": part[1]}


def _result(returned: Returned) -> Json:
    call = {"toolCallId": returned.id}
    if returned.outcome == "denied":
        return {"type": "tool-output-denied", **call}
    if returned.outcome == "error":
        return {"type": "tool-output-error", **call, "errorText": result_text(returned.result)}
    return {"type": "tool-output-available", **call, "output": returned.result}


def _note(note: Note) -> Json:
    if note.kind == "source":
        return {"type": "source-url", "sourceId": stable_id(note.data["url"]), **note.data}
    return {"type": f"data-{note.kind}", "data": note.data, "transient": note.kind == "progress"}


def parts_of(events: Iterable[Event]) -> list[Json]:
    """What a page that read these events would hold. It is empty if they showed nothing."""
    parts: list[Json] = [{"type": "step-start"}]
    by_id: dict[str, Json] = {}
    for chunk in PartWriter(set()).write(events):
        type, id = chunk.pop("type"), chunk.get("toolCallId") or chunk.get("id", "")
        if type == "start-step":
            parts.append({"type": "step-start"})
        elif type == "reset-step":
            while parts[-1]["type"] != "step-start":
                parts.pop()
        elif type in ("text-start", "reasoning-start"):
            by_id[id] = {"type": type.removesuffix("-start"), "text": "", "state": "done"}
            parts.append(by_id[id])
        elif type.endswith("-delta"):
            by_id[id]["text"] += chunk["delta"]
        elif type == "tool-input-available":
            name = chunk.pop("toolName")
            by_id[id] = {"type": f"tool-{name}", "state": "input-available", **chunk}
            parts.append(by_id[id])
        elif type == "tool-approval-request":
            by_id[id] |= {"state": "approval-requested", "approval": {"id": chunk["approvalId"]}}
        elif type.startswith("tool-output-"):
            denial = {"approval": {"id": id, "approved": False}} if "denied" in type else {}
            by_id[id] |= {"state": type.removeprefix("tool-"), **chunk, **denial}
        elif type.startswith(("data-", "source-")):
            chunk.pop("transient", None)
            parts.append({"type": type, **chunk})
    return parts if len(parts) > 1 else []
