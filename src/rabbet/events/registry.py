"""The process-wide registry of observers. An observer's error is logged and never fails a run."""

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
    """Delivers events to the functions that have subscribed. It is safe to use from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Keyed by run, so that a thousand watched runs do not each filter the others' events.
        # The inner dicts are replaced and never changed, so `emit` needs no lock.
        self._by_run: dict[str | None, dict[object, Observer]] = {}

    def subscribe(self, observer: Observer, *, run: str | None = None) -> Callable[[], None]:
        """Start sending events to an observer, and return a function that unsubscribes it.

        Args:
            observer: A plain function, not async, that takes one event.
            run: A run's id, to get only the events of that run and of the runs inside it.
        """
        if not callable(observer) or inspect.iscoroutinefunction(observer):
            raise TypeError(
                f"an observer is a plain function of one event, and {observer!r} is not. "
                "For async code, subscribe a queue's put_nowait and read the queue"
            )
        token = object()

        def unsubscribe() -> None:
            with self._lock:
                others = {t: o for t, o in self._by_run.get(run, {}).items() if t is not token}
                if others:
                    self._by_run[run] = others
                else:
                    self._by_run.pop(run, None)

        with self._lock:
            self._by_run[run] = {**self._by_run.get(run, {}), token: observer}
        return unsubscribe

    def hears(self, runs: Iterable[str]) -> bool:
        """Whether any observer would get the events of these runs. If not, none need be built.

        Args:
            runs: The ids of a run and of the runs that it is part of.
        """
        by_run = self._by_run
        return bool(by_run) and (None in by_run or any(run in by_run for run in runs))

    def emit(self, event: object) -> None:
        """Send an event to its observers.

        Args:
            event: An `Event`, or an object of the application's own. The latter belongs to no run,
                so it goes only to the observers of all runs.
        """
        runs = (*event.ancestors, event.run_id) if isinstance(event, Event) else ()
        groups = [self._by_run.get(run) for run in (None, *runs)]
        for group in filter(None, groups):
            for observer in group.values():
                try:
                    observer(event)
                except KeyboardInterrupt:  # The user pressed Ctrl-C; the observer did not fail.
                    raise
                except BaseException:
                    kind = getattr(event, "kind", "an event")
                    logger.exception("observer %r failed on %s", observer, kind)

    def reset(self) -> None:
        """Unsubscribe every observer."""
        with self._lock:
            self._by_run = {}


observers = Observers()
