"""Places visits on a run's timeline, which leaves out the time when no process was running it.

Otherwise a question that waited for a day would leave all the work a pixel wide.
"""

import itertools
import time
from collections.abc import Iterator

from msgspec import Struct

from rabbet.durable.facts import Ended, Resumed
from rabbet.store.views.trace import Trace


class Bar(Struct, frozen=True):
    """A bar on the timeline. `left` and `width` are percentages, and `duration` is milliseconds."""

    left: float
    width: float
    duration: float


class Timeline:
    def __init__(self, trace: Trace) -> None:
        summary = trace.summary
        self._start = summary.started
        self.pauses = list(_pauses(trace))
        self._end = summary.ended or time.time()
        if summary.ended is None and summary.status != "running":
            self._end = _last_activity(trace, self._end)
        self.length = max(self._elapsed(self._end), 0.001)
        """The run's time without its pauses, in milliseconds."""

    def bar(self, started: float, ended: float | None) -> Bar:
        start, end = self._elapsed(started), self._elapsed(ended or self._end)
        scale = 100 / self.length
        return Bar(round(start * scale, 2), round(max(end - start, 0) * scale, 2), end - start)

    def _elapsed(self, moment: float) -> float:
        moment = max(self._start, min(moment, self._end))
        paused = sum(min(moment, end) - start for start, end in self.pauses if start < moment)
        return (moment - self._start - paused) * 1000


def _pauses(trace: Trace) -> Iterator[tuple[float, float]]:
    """Yield each span from when a process left the run, or died, until another resumed it."""
    for before, mark in itertools.pairwise(trace.marks):
        if isinstance(before.fact, Ended):
            yield before.time, mark.time
        elif isinstance(mark.fact, Resumed):
            yield max(before.time, _last_activity(trace, mark.time)), mark.time


def _last_activity(trace: Trace, before: float) -> float:
    """The time of the last thing that the run recorded before the time `before`."""
    moments = [entry.time for entry in trace.turn.entries] if trace.turn else []
    for visit in trace.by_path.values():
        moments += (visit.started, visit.ended or visit.started)
        moments += (entry.time for turn in visit.turns for entry in turn.entries)
    return max((moment for moment in moments if moment < before), default=trace.summary.started)
