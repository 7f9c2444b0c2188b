"""Decides when a request may be sent, by the limits that the user stated and the server's refusals.

The callers of one provider share a `Backoff`, on whichever thread or event loop they run. A rate
limit pauses them all. They then go one by one, at the pace that the server was admitting, which
quickens until the server refuses again.
"""

from __future__ import annotations

import os
import re
import threading
from collections import deque
from collections.abc import Hashable
from functools import lru_cache
from math import inf
from time import monotonic

from msgspec import Struct

from rabbet.models.endpoint import Endpoint
from rabbet.models.model import ModelError
from rabbet.models.recovery import LONGEST_WAIT, RateLimited, doubled

MINUTE = 60.0
"""Providers count by the minute, so one that is in working order may refuse for this long."""
USUAL_REPLY = 1000
"""The tokens that are set aside for a reply that has no `max_tokens`."""

_MEASURED_SECONDS = 5
_DOUBLING_SECONDS = 5
_SLOWEST = 1.0
_CATCH_UP = 0.05
"""Timers fire late. A request may make up so many seconds, or a fast pace could not be kept."""
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{1000,}")
_TOKENS_IN_MEDIA = 1500

_lock = threading.Lock()


class Ticket(Struct, eq=False):
    """One request that was let through."""

    sent: float
    tokens: int
    is_refused: bool = False


class Backoff:
    """The pause and the pace that a server's refusals have shown to be needed."""

    def __init__(self) -> None:
        self._recent: deque[Ticket] = deque()
        self._slowed = -inf
        self._resumes = -inf
        self._rate: float | None = None
        self._last_turn = -inf

    def next_turn(self, now: float) -> float:
        if self._rate is None or now > self._resumes + MINUTE:
            return self._resumes
        # It stays near the measured pace for a while, then soon outgrows one that was too low.
        rate = self._rate * (1 + (max(now - self._resumes, 0) / _DOUBLING_SECONDS) ** 3)
        return max(self._resumes, self._last_turn + 1 / rate)

    def take_turn(self, now: float) -> None:
        self._last_turn = max(self.next_turn(now), now - _CATCH_UP)
        if self._rate is None and self._recent:
            # Replies can be slow, but by now the refusals are in, and the rest were admitted.
            admitted = sum(not ticket.is_refused for ticket in self._recent)
            self._rate = max(admitted / max(now - self._recent[0].sent, _CATCH_UP), _SLOWEST)

    def note(self, ticket: Ticket) -> None:
        self._recent.append(ticket)
        while self._recent[0].sent < ticket.sent - _MEASURED_SECONDS:
            self._recent.popleft()

    def pause(self, ticket: Ticket, now: float, seconds: float) -> None:
        self._resumes = max(self._resumes, now + seconds)
        if ticket.sent >= self._slowed:  # Requests that were out together teach only one thing.
            self._slowed, self._rate = now, None


class Allowance:
    """The requests and tokens a minute that the user stated. Zero is no limit."""

    def __init__(self, requests: float, tokens: float) -> None:
        # Requests are spaced evenly, since servers often count a minute's limit by the second.
        self._gap = MINUTE / requests if requests else 0
        self._most_tokens = tokens
        self._next_turn = -inf
        self._last_minute: deque[Ticket] = deque()

    def next_turn(self, now: float, tokens: int) -> float:
        spent = self._last_minute
        while spent and spent[0].sent <= now - MINUTE:
            spent.popleft()
        if now >= self._next_turn and spent:
            used = sum(ticket.tokens for ticket in spent)
            if used and used + tokens > self._most_tokens:  # One that can never fit goes alone.
                return spent[0].sent + MINUTE
        return self._next_turn

    def note(self, ticket: Ticket) -> None:
        is_on_time = ticket.sent < self._next_turn + _CATCH_UP
        self._next_turn = (self._next_turn if is_on_time else ticket.sent) + self._gap
        if self._most_tokens:
            self._last_minute.append(ticket)


class Pace:
    """One model's turns at its provider, and the decision to give up on it.

    Most providers limit each model by itself. So the back-off holds a model only once that has
    been refused, and a failover to another model of the same provider need not wait.
    """

    def __init__(
        self, backoff: Backoff, allowance: Allowance, retries: int, first_pause: float
    ) -> None:
        self._backoff = backoff
        self._allowance = allowance
        self._retries = retries
        self._first_pause = first_pause
        self._in_flight: set[Ticket] = set()
        self._held_until = -inf
        self._answered = -inf
        self._strikes = 0
        """How many times in a row the server has refused, counting those out together as one."""
        self._struck = -inf
        self._given_up = -inf
        self._last_refusal = ModelError("")

    def ask(self, asking_since: float, tokens: int) -> Ticket | float:
        """A ticket to send now, or the seconds to wait. Raises if the model was given up on."""
        with _lock:
            if asking_since < self._given_up:
                raise RateLimited(self._last_refusal, is_final=True)
            now = monotonic()
            is_held = now < self._held_until
            turn = self._allowance.next_turn(now, tokens)
            if (wait := max(turn, self._backoff.next_turn(now) if is_held else now) - now) > 0:
                return wait
            ticket = Ticket(now, tokens)
            self._allowance.note(ticket)
            if is_held:
                self._backoff.take_turn(now)
            self._backoff.note(ticket)
            self._in_flight.add(ticket)
            return ticket

    def ended(self, ticket: Ticket, *, is_answered: bool) -> None:
        with _lock:
            self._in_flight.discard(ticket)
            if is_answered:
                self._answered, self._strikes = monotonic(), 0

    def refused(self, ticket: Ticket, refusal: ModelError) -> RateLimited:
        """Take note of a rate limit, and give the error to raise for it."""
        with _lock:
            now, wait = monotonic(), refusal.retry_after
            self._in_flight.discard(ticket)
            ticket.is_refused, ticket.tokens = True, 0
            if not self._retries or ticket.sent < self._given_up:
                return RateLimited(refusal, is_final=True)
            is_too_long = wait is not None and wait > LONGEST_WAIT
            is_hopeless = ticket.sent >= self._struck and self._strike(ticket, now)
            if is_too_long or is_hopeless:
                self._given_up, self._strikes = now, 0
                self._last_refusal = RateLimited(refusal, is_final=True)
                return RateLimited(refusal, is_final=True)
            if wait is None or self._strikes > self._retries:
                wait = max(wait or 0, doubled(self._first_pause, max(self._strikes - 1, 0)))
            self._backoff.pause(ticket, now, wait)
            self._held_until = now + wait + MINUTE
            return RateLimited(refusal, is_final=False)

    def _strike(self, ticket: Ticket, now: float) -> bool:
        """Count a refusal. True if the retries are used up, and the model shows no sign of life."""
        # A request from before the last strike that has still not been refused is being answered.
        signs = [other.sent for other in self._in_flight if other.sent < self._struck]
        self._strikes, self._struck = self._strikes + 1, now
        return (
            self._strikes > self._retries and max([self._answered, *signs]) < ticket.sent - MINUTE
        )


def pace_of(endpoint: Endpoint, model: str) -> Pace:
    limits = endpoint.requests_per_minute, endpoint.tokens_per_minute
    with _lock:
        return _pace(endpoint.account, model, limits, endpoint.retries, endpoint.provider.backoff)


@lru_cache(maxsize=1024)
def _pace(
    account: Hashable, model: str, limits: tuple[float, float], retries: int, first_pause: float
) -> Pace:
    return Pace(_backoff(account), _allowance(account, *limits), retries, first_pause)


@lru_cache(maxsize=1024)
def _backoff(account: Hashable) -> Backoff:
    return Backoff()


@lru_cache(maxsize=1024)
def _allowance(account: Hashable, requests: float, tokens: float) -> Allowance:
    return Allowance(requests, tokens)


def tokens_in(payload: bytes) -> int:
    """A guess, which stands until the server gives its own count."""
    text, media = _BASE64.subn(b"", payload)
    return len(text) // 4 + media * _TOKENS_IN_MEDIA


def _reset_lock() -> None:
    """Another thread may have held the lock at the fork, and the child has no such thread."""
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_reset_lock)
