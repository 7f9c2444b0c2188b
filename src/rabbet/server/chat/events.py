"""What a chat shows of a run, in terms that each protocol translates to its own."""

import hashlib
from typing import Any, Literal

from msgspec import Struct

from rabbet.durable.facts import Status, Wait
from rabbet.events import Failure

ASK_TOOL = "ask"
"""The name under which a question is shown, to a client that knows only tool calls."""


def stable_id(*parts: object) -> str:
    """An id that every server gives alike, and that can stand in a URL."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=12).hexdigest()


class Words(Struct):
    """A piece of a reply. One reply ends, or is retracted, before the next begins."""

    reply: str
    kind: Literal["text", "reasoning"]
    text: str


class Retracted(Struct):
    """The reply's words so far are void."""

    reply: str


class ReplyEnded(Struct):
    reply: str


class Called(Struct):
    """A tool call, once it starts, ends or waits."""

    id: str
    name: str
    args: Any
    by_client: bool = False
    """Whether the client is now to make the call."""


class Returned(Struct):
    id: str
    outcome: Literal["ok", "error", "denied"]
    result: Any


class Output(Struct):
    """The typed answer: so far, or in the end."""

    value: Any


class Note(Struct):
    """Progress, a hand-off or a source."""

    kind: Literal["progress", "handoff", "source"]
    data: dict[str, Any]


class Pending(Struct):
    """A wait that the client can settle."""

    id: str
    """What the client's decision names."""
    call: Called
    is_shown: bool
    wait: Wait


class Finished(Struct):
    """The last event. With `waiting` and no error, `pending` is empty only during a timer."""

    status: Status
    output: Any = None
    error: Failure | None = None
    pending: list[Pending] = []


Event = Words | Retracted | ReplyEnded | Called | Returned | Output | Note | Finished


def call_id(key: str) -> str:
    """Servers reuse their ids of calls, so a call is named by its idempotency key."""
    return f"call_{stable_id(key)}"


def call_of(run: str, wait: Wait) -> Called:
    """The call that a wait holds up. A question is shown as a call of its own."""
    if question := wait.question:
        options = [
            {"label": each.label, "description": each.description} for each in question.options
        ]
        args = {
            "question": question.question,
            "confirm": question.confirm,
            "options": options + ([{"label": question.enough}] if question.enough else []),
            "material": question.material,
        }
        return Called(f"ask_{stable_id(run, wait.id)}", ASK_TOOL, args)
    return Called(call_id(wait.id.partition(":")[2]), wait.tool or "", wait.args)


def is_for_user(wait: Wait) -> bool:
    """Nobody answers a timer, and only the operator settles a call in doubt."""
    return wait.kind not in ("timer", "doubt")


def is_question(call: str) -> bool:
    return call.startswith("ask_")


def decision_id(run: str, wait: Wait) -> str:
    """An approval's differs from its call's, so that no tool's output can pass for a yes."""
    return f"approval_{stable_id(wait.id)}" if wait.kind == "approval" else call_of(run, wait).id
