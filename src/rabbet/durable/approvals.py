"""A person's say over a tool call."""

import asyncio
import inspect
import json
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from rabbet.tools.threads import off_loop


class PendingCall(Struct, frozen=True):
    """A call that waits on a person."""

    tool: str
    args: dict[str, Any]
    agent: str
    id: str
    """The call's idempotency key."""


Approver = Callable[[PendingCall], bool | str | Awaitable[bool | str]]
"""Only `True` is a yes. A string is a no, with a reason for the model."""


class Suspended(Exception):
    """The turn cannot go on until a person answers. Its facts so far stay in the journal."""


async def call_back(callback: Callable[..., Any], *args: Any) -> Any:
    """Call a user's function, sync or async. A sync one may block, as `input()` does."""
    if inspect.iscoroutinefunction(callback):
        return await callback(*args)
    answer = await off_loop(callback, *args)
    return await answer if inspect.isawaitable(answer) else answer


_terminal = threading.Lock()


async def ask_terminal(call: PendingCall) -> bool:
    """An approver that asks on the terminal, one call at a time."""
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
