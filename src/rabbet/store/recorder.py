"""`record()`: an observer that takes agents' runs and evals to the store, from its own thread."""

import atexit
import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Self

from rabbet.agent.conversations import default_conversations, use_by_default
from rabbet.errors import StoreError
from rabbet.events import EvalCompleted, Event, observers
from rabbet.store.opening import open_store
from rabbet.store.store import Store
from rabbet.store.transcriber import Heard, Transcriber

GATHER_SECONDS = 0.1
LARGEST_BATCH = 1000
BACKLOG = 5000

logger = logging.getLogger("rabbet")


class Recorder:
    def __init__(self, store: Store, *, content: bool) -> None:
        self.store = store
        self.content = content
        self._unsubscribe: Callable[[], None] | None = None
        processes = sys.modules.get("multiprocessing.process")
        self._start(in_child=bool(processes and processes.parent_process()))

    def _start(self, *, in_child: bool) -> None:
        self._events: deque[Heard] = deque()
        self._transcriber = Transcriber(self.store, content=self.content)
        self._writing = threading.RLock()
        self._closed = threading.Event()
        threading.Thread(target=self._serve, name="rabbet-record", daemon=True).start()
        if in_child:
            threading.Thread(target=self._flush_at_end, name="rabbet-flush", daemon=False).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def flush(self) -> None:
        """Return once all that was heard so far is written. A failure is logged, not raised."""
        with self._writing:
            left = len(self._events)
            while left:
                batch = [self._events.popleft() for _ in range(min(left, LARGEST_BATCH))]
                left -= len(batch)
                try:
                    self._transcriber.write(batch)
                except Exception as error:
                    logger.error("%d events were not recorded: %s", len(batch), error)

    def close(self) -> None:
        """Stop recording, and flush."""
        if self._closed.is_set():
            return
        self._closed.set()
        if self._unsubscribe:
            self._unsubscribe()
        if self.content and default_conversations() is self.store.conversations:
            use_by_default(None)
        with self._writing:
            self.flush()
            try:
                self._transcriber.let_go()
            except StoreError as error:
                logger.error("unfinished runs were not let go: %s", error)

    def _listen(self) -> None:
        # Subscribed afresh each time, since `observers.reset()` may have dropped it.
        if self._unsubscribe:
            self._unsubscribe()
        self._unsubscribe = observers.subscribe(self._hear)
        if self.content:
            use_by_default(self.store.conversations)

    def _hear(self, event: Event) -> None:
        # An event with a visit is part of a flow's run, which has its own journal.
        if isinstance(event, Heard) and (event.visit is None or isinstance(event, EvalCompleted)):
            self._events.append(event)
            if len(self._events) > BACKLOG:
                time.sleep(0.0005)  # A program that never waits leaves the writer no time.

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

    With `content=False`, keep only names, times, tokens and costs. A process has one recorder:
    the same arguments give it again, and others close it and start a new one.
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
    """False under `record(content=False)`, which binds whatever else stores agents' words."""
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
