"""Approving or denying a tool call: the answers, and an approver for the terminal."""

import asyncio
import inspect
import json
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from rabbet.arguments import check_type
from rabbet.tools.threads import off_loop
from rabbet.values import as_json


class PendingCall(Struct, frozen=True):
    """A call that waits for a person's decision.

    Attributes:
        tool: The tool's name.
        args: The arguments, as JSON data.
        agent: The name of the agent that made the call, or "the flow" for a `tool` node.
        id: The call's idempotency key.
    """

    tool: str
    args: dict[str, Any]
    agent: str
    id: str


class Approve(Struct, frozen=True):
    """A yes to a call that needs approval.

    Attributes:
        args: The arguments to run the tool with, in place of all those that the model gave.
    """

    args: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.args is not None:
            check_type("args", self.args, isinstance(self.args, Mapping), "a dict of arguments")
            force_setattr(self, "args", as_json(self.args))


class Deny(Struct, frozen=True):
    """A no to a call that needs approval.

    Attributes:
        reason: What the model is told.
    """

    reason: str = ""

    def __post_init__(self) -> None:
        check_type("a reason", self.reason, isinstance(self.reason, str), "a string")

    def __bool__(self) -> bool:
        return False


Decision = Approve | Deny | bool | str
Approver = Callable[[PendingCall], Decision | Awaitable[Decision]]
"""Only `Approve()` and `True` are a yes. A string is a no, with a reason for the model."""

NO_APPROVER = Deny("Nobody is there to approve it.")


def checked_approver(given: Approver | None) -> Approver | None:
    wanted = 'a function of the call. To wait for a person, start a durable run with ask="park"'
    check_type("approver", given, not given or callable(given), wanted)
    return given


def as_decision(answer: object) -> Approve | Deny:
    """What an approver's answer means. Whatever is not clearly a yes is a no."""
    if isinstance(answer, Approve | Deny):
        return answer
    return Approve() if answer is True else Deny(answer if isinstance(answer, str) else "")


async def call_back(callback: Callable[..., Any], *args: Any) -> Any:
    """Call a user's function, sync or async. A sync one may block, as `input()` does."""
    if inspect.iscoroutinefunction(callback):
        return await callback(*args)
    answer = await off_loop(callback, *args)
    return await answer if inspect.isawaitable(answer) else answer


_terminal = threading.Lock()


async def ask_terminal(call: PendingCall) -> bool:
    """An approver that asks on the terminal, one call at a time.

    Args:
        call: The call to ask about.
    """
    # JSON escapes control characters, so the arguments cannot redraw the question.
    question = f"{call.agent} wants to run {call.tool} with {json.dumps(call.args, indent=2)}"
    withdrawn = threading.Event()

    def ask() -> bool:
        with _terminal:
            if withdrawn.is_set():
                return False
            print(f"{question}\nAllow it? [y/N] ", end="", file=sys.stderr, flush=True)
            return sys.stdin.readline().strip().lower() in ("y", "yes")

    try:
        return await off_loop(ask)
    except asyncio.CancelledError:
        withdrawn.set()
        raise
