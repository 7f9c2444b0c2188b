"""Each event loop's HTTP sessions, which close when that loop ends.

Requests queue here: for their provider's `max_in_flight`, then for their turn under its rate
limits, then for a descriptor. No timeout has started at that point.
"""

from __future__ import annotations

import asyncio
import atexit
import os
from collections.abc import AsyncGenerator
from time import monotonic
from weakref import WeakKeyDictionary

import aiohttp

from rabbet.blocking import abandon
from rabbet.models.connection_limit import ConnectionLimit
from rabbet.models.connector import Connector
from rabbet.models.endpoint import Endpoint
from rabbet.models.errors import ServerError
from rabbet.models.model import ModelError
from rabbet.models.pace import Pace, Ticket, pace_of

_LOOK_AGAIN_SECONDS = 0.05
"""A wait can be cut short from any thread, as when a reply uses fewer tokens than expected."""

_pools: dict[asyncio.AbstractEventLoop, Pool] = {}


class Pool:
    def __init__(self) -> None:
        self._limit = ConnectionLimit()
        self._own_session = aiohttp.ClientSession(
            connector=Connector(self._limit), cookie_jar=aiohttp.DummyCookieJar()
        )
        self._made_sessions: dict[object, aiohttp.ClientSession] = {}
        self._in_flight: dict[tuple[str, str, int], asyncio.Semaphore] = {}
        self._queues: WeakKeyDictionary[Pace, _Queue] = WeakKeyDictionary()
        self.lifetime = self._close_with_loop()

    def session(self, endpoint: Endpoint) -> aiohttp.ClientSession:
        if (given := endpoint.provider.session) is None:
            return self._own_session
        if isinstance(given, aiohttp.ClientSession):
            return given
        if (made := self._made_sessions.get(given)) is None or made.closed:
            try:
                made = given()
            except Exception as error:
                raise ModelError(f"the session function failed with {error!r}") from None
            if not isinstance(made, aiohttp.ClientSession):
                raise ModelError(
                    f"the session function gave a {type(made).__name__}: "
                    "make it a plain function that returns an aiohttp.ClientSession"
                )
            self._made_sessions[given] = made
        return made

    def place(self, endpoint: Endpoint, model: str = "") -> Place:
        """Enter it to wait for a place among the provider's `max_in_flight`."""
        pace = pace_of(endpoint, model)
        if (queue := self._queues.get(pace)) is None:
            queue = self._queues[pace] = _Queue()
        key = endpoint.provider.name, endpoint.address, endpoint.max_in_flight
        if key not in self._in_flight:
            self._in_flight[key] = asyncio.Semaphore(endpoint.max_in_flight)
        return Place(pace, queue, self._limit, self._in_flight[key])

    async def _close_with_loop(self) -> AsyncGenerator[None, None]:
        """A loop has no hook for its end, but it does close the generators that it has started."""
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            _pools.pop(loop, None)
            for session in (self._own_session, *self._made_sessions.values()):
                await session.close()


class _Queue:
    """One model's requests. They are served in order, and only the head watches the clock."""

    def __init__(self) -> None:
        self.new = asyncio.Lock()
        self.corrected = asyncio.Lock()
        """These go first, so that the new ones can use what they learn."""


class Place:
    """One request's place, which it keeps while it is corrected and sent again.

    It and `_Turn` are classes, since `asynccontextmanager` would add 4% to a model call's CPU.
    """

    def __init__(
        self, pace: Pace, queue: _Queue, limit: ConnectionLimit, in_flight: asyncio.Semaphore
    ) -> None:
        self.pace = pace
        self.limit = limit
        self._queue = queue
        self._in_flight = in_flight
        self._since = monotonic()
        self._was_sent = False

    async def __aenter__(self) -> Place:
        await self._in_flight.acquire()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._in_flight.release()

    def turn(self, tokens: int = 0) -> _Turn:
        """Enter it to wait until a request of about so many tokens may be sent."""
        return _Turn(self, tokens)

    async def ticket(self, tokens: int) -> Ticket:
        queue = self._queue
        async with queue.corrected if self._was_sent else queue.new:
            while True:
                if not self._was_sent and queue.corrected.locked():
                    async with queue.corrected:
                        continue
                if isinstance(turn := self.pace.ask(self._since, tokens), Ticket):
                    self._was_sent = True
                    return turn
                await asyncio.sleep(min(turn, _LOOK_AGAIN_SECONDS))


class _Turn:
    """One sending of a request. The pace learns from how it ends."""

    __slots__ = ("_place", "_ticket", "_tokens")

    def __init__(self, place: Place, tokens: int) -> None:
        self._place = place
        self._tokens = tokens

    async def __aenter__(self) -> Ticket:
        self._ticket = await self._place.ticket(self._tokens)
        try:
            await self._place.limit.__aenter__()
        except BaseException:
            self._place.pace.ended(self._ticket, is_answered=False)
            raise
        return self._ticket

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        pace, ticket = self._place.pace, self._ticket
        await self._place.limit.__aexit__()
        try:
            if isinstance(error, ServerError):
                if error.is_rate_limit():
                    raise pace.refused(ticket, error) from None
                if error.status < 500 and not error.is_in_reply:
                    ticket.tokens = 0  # The model never saw it.
        finally:
            pace.ended(ticket, is_answered=error is None)


async def current_pool() -> Pool:
    loop = asyncio.get_running_loop()
    if (pool := _pools.get(loop)) is None:
        pool = _pools[loop] = Pool()
        await anext(pool.lifetime)
        for other in tuple(_pools):
            if other.is_closed() and (stale := _pools.pop(other, None)):
                await stale.lifetime.aclose()
    return pool


@atexit.register
def _close_pools() -> None:
    """For loops that were run by hand, and never told to close their generators."""
    for loop, pool in tuple(_pools.items()):
        if loop.is_closed():
            asyncio.run(pool.lifetime.aclose())
        elif not loop.is_running():
            loop.run_until_complete(pool.lifetime.aclose())


def _leave_to_parent() -> None:
    for pool in _pools.values():
        abandon(pool)
    _pools.clear()


os.register_at_fork(after_in_child=_leave_to_parent)
