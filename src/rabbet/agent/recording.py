"""The hook by which `record()` and evals get the facts of turns that are part of no durable run."""

from contextvars import ContextVar
from typing import Protocol

from rabbet.durable.scope import TurnLog


class TurnRecorder(Protocol):
    def log_for(self, run: str) -> TurnLog:
        """The log of a new run. Its first fact is a `Prompted`, and each turn ends in `Ended`."""


_process_wide: TurnRecorder | None = None

local_recorder: ContextVar[TurnRecorder | None] = ContextVar("rabbet_recorder", default=None)
"""Comes before the process's recorder, for the turns of one task."""


def record_turns_with(recorder: TurnRecorder | None) -> None:
    global _process_wide
    _process_wide = recorder


def turn_recorder() -> TurnRecorder | None:
    return local_recorder.get() or _process_wide
