"""What an AG-UI request says: its newest message, its decisions and the page's tools."""

from typing import Any, Literal

from msgspec import Struct

from rabbet.models import ToolSpec, UserMessage
from rabbet.runtime.loading import Program
from rabbet.server.bodies import converted, to_json
from rabbet.server.chat.decisions import Decision
from rabbet.server.chat.messages import Draft
from rabbet.server.protocols.ag_ui_events import Json
from rabbet.server.runs import ChatId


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


class Said(Struct):
    """All that is taken from a request."""

    asked: list[Json]
    """The messages up to the user's last one, which has this `id` and is this `message`."""
    id: str | None
    message: UserMessage | None
    has_reply: bool
    """Whether the client holds some of the answer to it."""
    decisions: list[Decision]
    tools: list[ToolSpec]


def said_in(body: Body, program: Program) -> Said:
    users = (at for at, each in enumerate(body.messages, 1) if each.get("role") == "user")
    asked = body.messages[: max(users, default=0)]
    newest = converted(asked[-1], Message) if asked else None
    later = [converted(each, Message) for each in body.messages[len(asked) :]]
    results = [_result(each) for each in later if each.role == "tool"]
    return Said(
        asked=asked,
        id=newest.id if newest else None,
        message=_read(newest, program) if newest else None,
        has_reply=any(each.role not in ("system", "developer") for each in later),
        decisions=[*map(_decision, body.resume or ()), *results],
        tools=[
            ToolSpec(it.name, it.description, it.parameters or {"type": "object"})
            for it in body.tools or ()
        ],
    )


def _read(message: Message, program: Program) -> UserMessage:
    draft = Draft(program)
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


def _result(message: Message) -> Decision:
    content = message.content if isinstance(message.content, str) else to_json(message.content)
    return Decision(
        message.tool_call_id, content, bool(message.error), message.error, is_output=True
    )
