"""Sending the doctor's requests, each under a time limit, and keeping count of what they use."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing

from msgspec import Struct

from rabbet.models import (
    Message,
    Model,
    ModelError,
    Reply,
    Request,
    Reset,
    Settings,
    Text,
    ToolSpec,
    Usage,
)

REASONING_FACTOR = 3
"""A request that asks for reasoning may use this many times the usual limit on tokens."""


class Answer(Struct, frozen=True):
    reply: Reply
    pieces: int
    """The number of pieces in which its text came."""


class Sender:
    def __init__(self, model: Model, max_tokens: int, timeout: float) -> None:
        self.model = model
        self.max_tokens = max_tokens
        self.timeout = timeout
        self.used: list[Usage] = []
        self.retried: list[str] = []
        """The errors that a further attempt got past."""

    async def ask(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        *,
        instructions: str = "",
        must_call: bool = False,
        reasons: bool = False,
    ) -> Answer:
        limit = self.max_tokens * (REASONING_FACTOR if reasons else 1)
        settings = Settings(max_tokens=limit, reasoning="low" if reasons else None)
        deltas = self.model.stream(Request(instructions, messages, tools, must_call, settings))
        pieces, errors = 0, []
        try:
            async with asyncio.timeout(self.timeout), aclosing(deltas):
                async for delta in deltas:
                    if isinstance(delta, Text):
                        pieces += 1
                    elif isinstance(delta, Reset):
                        pieces = 0
                        errors.append(delta.reason)
                        self.used += filter(None, [delta.usage])
                    elif isinstance(delta, Reply):
                        reply = delta
        except ModelError as error:
            self.used += filter(None, [error.usage])
            raise
        except TimeoutError:
            raise ModelError(errors[-1] if errors and not pieces else self._late(pieces)) from None
        self.used.append(reply.usage)
        self.retried += errors
        return Answer(reply, pieces)

    def _late(self, pieces: int) -> str:
        what = "nothing that ended its reply" if pieces else "nothing of an answer"
        return f"the server sent {what} in {self.timeout:g} s: if it is only slow, raise --timeout"
