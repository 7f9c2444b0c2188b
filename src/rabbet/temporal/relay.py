"""Carrying the events of a run's agents from its workers to its client, through the store."""

import asyncio
from collections import deque
from typing import Any

import msgspec
from temporalio import activity

from rabbet.events import (
    AgentCompleted,
    AgentFailed,
    AgentStarted,
    Event,
    StepCompleted,
    VisitEnded,
    VisitStarted,
    observers,
)
from rabbet.store import Store
from rabbet.store.codec import from_json, to_json
from rabbet.store.journal.processes import Holder, this_process

_BLOB = "events"
_KINDS = {
    each.kind: each
    for each in (AgentStarted, StepCompleted, AgentCompleted, AgentFailed, VisitStarted, VisitEnded)
}


class _Batch(msgspec.Struct):
    sender: Holder
    events: list[tuple[str, Any]]


class Relay:
    """The sending side, in a worker."""

    def __init__(self, store: Store, run: str, *, wanted: bool) -> None:
        self._store = store
        self._run = run
        self._on_eventd: deque[Event] = deque()  # A tool's own agent may emit from another thread.
        self._in_order = asyncio.Lock()
        self._unsubscribe = observers.subscribe(self._on_event, run=run) if wanted else None

    async def flush(self) -> None:
        async with self._in_order:
            if events := [self._on_eventd.popleft() for _ in range(len(self._on_eventd))]:
                batch = _Batch(this_process(), [(event.kind, event) for event in events])
                await self._store.blobs.add(self._run, _BLOB, to_json(batch))

    def close(self) -> None:
        if self._unsubscribe:
            self._unsubscribe()

    def _on_event(self, event: Event) -> None:
        if event.kind in _KINDS and activity.in_activity():
            self._on_eventd.append(event)


class Relayed:
    """The receiving side, in the client."""

    def __init__(self, store: Store, run: str) -> None:
        self._store = store
        self._run = run
        self._taken = 0

    async def take(self) -> list[Event]:
        """The events since the last call, less those that a worker in this process emitted."""
        blobs = await self._store.blobs.read(self._run, _BLOB, self._taken)
        self._taken += len(blobs)
        batches = (from_json(blob, _Batch) for blob in blobs)
        pairs = (pair for each in batches if each.sender != this_process() for pair in each.events)
        return [msgspec.convert(fields, _KINDS[kind]) for kind, fields in pairs]
