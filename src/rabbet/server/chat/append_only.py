"""Serving a client that cannot take back text, so that it never shows any twice."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing

from msgspec.structs import replace

from rabbet.agent import Agent
from rabbet.events import Failure
from rabbet.runtime.loading import Program
from rabbet.server.chat.events import Event, Finished, ReplyEnded, Retracted, Words

REWRITTEN = Failure("unavailable", "the reply was cut off and written anew: reconnect to get it")


class _Rewritten(Exception):
    """The client has text that the run's no longer begins with."""


async def append_only(
    batches: AsyncGenerator[list[Event], None], program: Program, shown: str = ""
) -> AsyncGenerator[list[Event], None]:
    """The same events with no `Retracted`. `shown` is the text of them that the client has.

    Where a reply is likely to be retracted, it is held back until it is whole. Otherwise, if the
    next attempt begins with the same words, it goes on from them; and if not, the stream fails.
    """
    client = _Client(_may_fail_over(program), shown)
    async with aclosing(batches):
        async for batch in batches:
            try:
                events = list(client.take(batch))
            except _Rewritten:
                yield [Finished("interrupted", error=REWRITTEN)]
                return
            if events:
                yield events


def _may_fail_over(program: Program) -> bool:
    return not isinstance(program, Agent) or any(each.failover for each in program.team)


class _Client:
    def __init__(self, holds_replies: bool, shown: str) -> None:
        self._holds_replies = holds_replies
        self._reply: list[Words] = []
        self._ahead = shown
        """The text that the client has, and that the events have yet to come to."""

    def take(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Words):
                self._reply.append(event)
                if not self._holds_replies:
                    yield from self._new_part_of(event)
            elif isinstance(event, Retracted):
                if not self._holds_replies:
                    sent = "".join(each.text for each in self._reply if each.kind == "text")
                    self._ahead = sent + self._ahead
                self._reply = []
            else:
                if isinstance(event, ReplyEnded):
                    for words in self._reply if self._holds_replies else ():
                        yield from self._new_part_of(words)
                    self._reply = []
                if isinstance(event, Finished) and self._ahead and not event.error:
                    raise _Rewritten
                yield event

    def _new_part_of(self, words: Words) -> Iterator[Words]:
        if not self._ahead:
            yield words
        elif words.kind == "text":
            length = min(len(self._ahead), len(words.text))
            if self._ahead[:length] != words.text[:length]:
                raise _Rewritten
            self._ahead = self._ahead[length:]
            if rest := words.text[length:]:
                yield replace(words, text=rest)
