"""The process-wide bus. An observer can watch a run, and can never harm it."""

import inspect
import logging
import threading
from collections.abc import Callable, Iterable
from typing import Any

from rabbet.events.records import Event

Observer = Callable[[Any], object]
"""Called with each `Event`, on the thread that runs the agent: it should return quickly."""

logger = logging.getLogger("rabbet")


class Observers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Keyed by run, so that a thousand watched runs do not each filter the others' events.
        # The inner dicts are replaced and never changed, so `emit` needs no lock.
        self._by_run: dict[str | None, dict[object, Observer]] = {}

    def subscribe(self, observer: Observer, *, run: str | None = None) -> Callable[[], None]:
        """Hear every event, or those of `run` and its children. Returns the way to unsubscribe."""
        if not callable(observer) or inspect.iscoroutinefunction(observer):
            raise TypeError(
                f"an observer is a plain function of one event, and {observer!r} is not. "
                "For async code, subscribe a queue's put_nowait and read the queue"
            )
        ticket = object()

        def unsubscribe() -> None:
            with self._lock:
                others = {t: o for t, o in self._by_run.get(run, {}).items() if t is not ticket}
                if others:
                    self._by_run[run] = others
                else:
                    self._by_run.pop(run, None)

        with self._lock:
            self._by_run[run] = {**self._by_run.get(run, {}), ticket: observer}
        return unsubscribe

    def hears(self, runs: Iterable[str]) -> bool:
        """Whether anyone listens to these runs; if not, their events need not be built."""
        by_run = self._by_run
        return bool(by_run) and (None in by_run or any(run in by_run for run in runs))

    def emit(self, event: object) -> None:
        """A program's own kind of event belongs to no run, and goes to those who hear all."""
        runs = (*event.ancestors, event.run_id) if isinstance(event, Event) else ()
        audiences = [self._by_run.get(run) for run in (None, *runs)]
        for audience in filter(None, audiences):
            for observer in audience.values():
                try:
                    observer(event)
                except KeyboardInterrupt:  # The user's doing, not the observer's.
                    raise
                except BaseException:
                    kind = getattr(event, "kind", "an event")
                    logger.exception("observer %r failed on %s", observer, kind)

    def reset(self) -> None:
        with self._lock:
            self._by_run = {}


observers = Observers()
