"""A chat's events as AG-UI's."""

import base64
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from rabbet.durable.call_results import result_text
from rabbet.durable.questions import labels
from rabbet.models import UserMessage
from rabbet.server.bodies import to_json
from rabbet.server.chat.events import (
    Called,
    Event,
    Finished,
    Note,
    Output,
    Pending,
    ReplyEnded,
    Retracted,
    Returned,
    Words,
    is_question,
)

Json = dict[str, Any]

_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class EventWriter:
    """It keeps a copy of the client's `messages`, since only a snapshot can take text back."""

    def __init__(self, ids: Json, messages: list[Json], state: Any) -> None:
        self.messages = messages
        self._ids = ids
        self._state = state if isinstance(state, dict) else {}
        self._open: Json | None = None
        self._own: dict[str, Json] = {}
        """The messages that it has begun, by their ids."""
        self._settled = _results_in(messages)

    def replace(self, messages: list[Json]) -> Json:
        """The event that leaves the client with these messages alone."""
        held, self.messages = self.messages, list(messages)
        self._settled = _results_in(messages)
        # The client keeps all its reasoning unless the snapshot has some, so one stays, emptied.
        if not any(map(_is_reasoning, messages)) and (void := list(filter(_is_reasoning, held))):
            self._add({"id": str(void[0].get("id")), "role": "reasoning", "content": ""})
        return {"type": "MESSAGES_SNAPSHOT", "messages": self.messages}

    def write(self, events: Iterable[Event]) -> Iterator[Json]:
        for event in events:
            match event:
                case Words():
                    yield from self._words(event)
                case ReplyEnded():
                    yield from self._close()
                case Retracted(reply):
                    yield from self._close()
                    void = [self._own.pop(id, None) for id in (reply, f"{reply}-reasoning")]
                    yield self.replace([each for each in self.messages if each not in void])
                case Called():
                    yield from self._call(event)
                case Returned() if event.id not in self._settled and not is_question(event.id):
                    yield self._result(event)
                case Output(value):
                    yield {"type": "STATE_SNAPSHOT", "snapshot": {**self._state, "output": value}}
                case Note(kind, data):
                    yield {"type": "CUSTOM", "name": kind, "value": data}
                case Finished():
                    yield from self._finish(event)

    def _words(self, words: Words) -> Iterator[Json]:
        is_text = words.kind == "text"
        id = words.reply if is_text else f"{words.reply}-reasoning"
        if not (self._open and self._open["id"] == id):
            yield from self._close()
            role = "assistant" if is_text else "reasoning"
            self._open = self._own.get(id) or self._add({"id": id, "role": role, "content": ""})
            if not is_text:
                yield {"type": "REASONING_START", "messageId": id}
            yield {"type": f"{words.kind.upper()}_MESSAGE_START", "messageId": id, "role": role}
        self._open["content"] += words.text
        yield {
            "type": f"{words.kind.upper()}_MESSAGE_CONTENT",
            "messageId": id,
            "delta": words.text,
        }

    def _close(self) -> Iterator[Json]:
        message, self._open = self._open, None
        if message and message["role"] == "assistant":
            yield {"type": "TEXT_MESSAGE_END", "messageId": message["id"]}
        elif message:
            yield {"type": "REASONING_MESSAGE_END", "messageId": message["id"]}
            yield {"type": "REASONING_END", "messageId": message["id"]}

    def _call(self, call: Called) -> Iterator[Json]:
        if is_question(call.id):  # Here it is an interrupt, and no call.
            return
        last = self.messages[-1] if self.messages else {}
        if not (last.get("role") == "assistant" and last is self._own.get(str(last.get("id")))):
            last = self._add({"id": f"{call.id}-message", "role": "assistant"})
        id, arguments = {"toolCallId": call.id}, to_json(call.args)
        function = {"name": call.name, "arguments": arguments}
        last.setdefault("toolCalls", []).append(
            {"id": call.id, "type": "function", "function": function}
        )
        parent = {"toolCallName": call.name, "parentMessageId": last["id"]}
        yield {"type": "TOOL_CALL_START", **id, **parent}
        yield {"type": "TOOL_CALL_ARGS", **id, "delta": arguments}
        yield {"type": "TOOL_CALL_END", **id}

    def _result(self, returned: Returned) -> Json:
        id = f"{returned.id}-result"
        fields = {"toolCallId": returned.id, "content": result_text(returned.result)}
        self._add({"id": id, "role": "tool", **fields})
        return {"type": "TOOL_CALL_RESULT", "messageId": id, **fields}

    def _add(self, message: Json) -> Json:
        self.messages.append(message)
        self._own[message["id"]] = message
        return message

    def _finish(self, finished: Finished) -> Iterator[Json]:
        yield from self._close()
        for pending in finished.pending:
            if not pending.is_shown:
                yield from self._call(pending.call)
        if (error := finished.error) and finished.status != "stopped":
            yield {"type": "RUN_ERROR", "message": error.message, "code": error.kind}
            return
        result = {} if finished.output is None else {"result": finished.output}
        yield {"type": "RUN_FINISHED", **self._ids, **result, "outcome": _outcome(finished)}


def _results_in(messages: list[Json]) -> set[str]:
    return {str(each.get("toolCallId")) for each in messages if each.get("role") == "tool"}


def _is_reasoning(message: Json) -> bool:
    return message.get("role") == "reasoning"


def _outcome(finished: Finished) -> Json:
    if finished.status == "stopped":
        return {"type": "cancelled"}
    if asked := [_interrupt(each) for each in finished.pending if each.wait.kind != "result"]:
        return {"type": "interrupt", "interrupts": asked}
    calls = [each.call.id for each in finished.pending]
    return {"type": "success", **({"pendingToolCallIds": calls} if calls else {})}


def _interrupt(pending: Pending) -> Json:
    wait = pending.wait
    if not (question := wait.question):
        about = {"message": f"May {wait.tool} run?", "toolCallId": pending.call.id}
        return {"id": pending.id, "reason": "tool_call", **about, "responseSchema": _APPROVAL}
    schema: Json = {"type": "boolean" if question.confirm else "string"}
    if question.options and not question.custom:
        schema["enum"] = labels(question)
    expiry = wait.deadline and {"expiresAt": datetime.fromtimestamp(wait.deadline, UTC).isoformat()}
    return {
        "id": pending.id,
        "reason": "confirmation" if question.confirm else "input_required",
        "message": question.question,
        "responseSchema": schema,
        "metadata": pending.call.args,
        **(expiry or {}),
    }


def user_content(message: UserMessage) -> str | list[Json]:
    parts: list[Json] = [{"type": "text", "text": message.text}]
    for media in message.media:
        data = base64.b64encode(media.data).decode()
        source = {"type": "data", "value": data, "mimeType": media.media_type}
        is_image = media.media_type.startswith("image/")
        parts.append({"type": "image" if is_image else "document", "source": source})
    return parts if message.media else message.text
