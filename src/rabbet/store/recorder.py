"""`record()`: keeping the turns of `prompt` and `stream` in the store, from a thread of its own."""

import atexit
import logging
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

from rabbet.agent.conversations import default_conversations, use_by_default
from rabbet.agent.recording import record_turns_with
from rabbet.errors import StoreError
from rabbet.events import EvalCompleted, Event, observers
from rabbet.store.opening import open_store
from rabbet.store.record_writer import RecordWriter
from rabbet.store.store import Store

GATHER_SECONDS = 0.1

logger = logging.getLogger("rabbet")


class Recorder:
    """What `record()` gives. As a context manager, it stops recording when the block ends.

    Args:
        store: Where it writes.
        content: Whether it keeps prompts, outputs, arguments and results.
    """

    def __init__(self, store: Store, *, content: bool) -> None:
        self.store = store
        self.content = content
        self._unsubscribe: Callable[[], None] | None = None
        processes = sys.modules.get("multiprocessing.process")
        self._start(in_child=bool(processes and processes.parent_process()))

    def _start(self, *, in_child: bool) -> None:
        self._writer = RecordWriter(self.store, content=self.content)
        record_turns_with(self._writer)
        self._closed = threading.Event()
        threading.Thread(target=self._serve, name="rabbet-record", daemon=True).start()
        if in_child:
            threading.Thread(target=self._flush_at_end, name="rabbet-flush", daemon=False).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def flush(self) -> None:
        """Return once all that has happened so far is written. A failure is logged, not raised."""
        self._writer.flush()

    def close(self) -> None:
        """Stop recording, and flush."""
        if self._closed.is_set():
            return
        self._closed.set()
        if self._unsubscribe:
            self._unsubscribe()
        if self.content and default_conversations() is self.store.conversations:
            use_by_default(None)
        record_turns_with(None)
        try:
            self._writer.close()
        except StoreError as error:
            logger.error("unfinished runs were not let go: %s", error)

    def _listen(self) -> None:
        # Subscribed afresh each time, since `observers.reset()` may have dropped it.
        if self._unsubscribe:
            self._unsubscribe()
        self._unsubscribe = observers.subscribe(self._on_event)
        if self.content:
            use_by_default(self.store.conversations)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, EvalCompleted):
            self._writer.add(event)

    def _serve(self) -> None:
        while not self._closed.wait(GATHER_SECONDS):
            self.flush()

    def _flush_at_end(self) -> None:
        """A `multiprocessing` worker runs no exit handlers, but it does wait for its threads."""
        threading.main_thread().join()
        self.flush()


_lock = threading.Lock()
_current: Recorder | None = None


def record(store: str | Path | Store | None = None, *, content: bool = True) -> Recorder:
    """From here on, write this process's agent runs, evals and conversations to the store.

    A process has one recorder: the same arguments give it again, and others close it and start
    a new one.

    Args:
        store: A file's path, a `postgresql://` URL or a `Store`. By default RABBET_STORE, or else
            the user's own store.
        content: With False, keep only names, times, tokens and costs.
    """
    global _current
    store = store if isinstance(store, Store) else open_store(store)
    with _lock:
        if _current and (_current.store is not store or _current.content != content):
            _current.close()
        _current = current_recorder() or Recorder(store, content=content)
        _current._listen()
        return _current


def current_recorder() -> Recorder | None:
    return _current if _current and not _current._closed.is_set() else None


def keeps_content() -> bool:
    """False under `record(content=False)`, when nothing else may store agents' text either."""
    recorder = current_recorder()
    return recorder is None or recorder.content


@atexit.register
def _flush_at_exit() -> None:
    if _current:
        _current.close()


def _restart_in_child() -> None:
    if recorder := current_recorder():
        recorder._start(in_child=True)


os.register_at_fork(after_in_child=_restart_in_child)
