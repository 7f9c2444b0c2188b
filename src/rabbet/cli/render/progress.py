"""Showing a run as it goes, in plain lines. On a terminal, `LiveTree` draws it as a tree."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rabbet.cli.render.output import say, seconds
from rabbet.durable.keys import VisitPath
from rabbet.events import Event, FlowStarted, StepCompleted, VisitEnded, VisitStarted, observers
from rabbet.values.display import brief, counted

ITEMS_SHOWN = 10
"""The visits of a map's later items are only counted."""
FAILURES_SHOWN = 10
COUNT_SECONDS = 5


@dataclass(slots=True)
class Row:
    label: str
    depth: int
    began: float = field(default_factory=time.monotonic)
    tokens: int = 0
    ended: VisitEnded | None = None
    items: int = 0
    """For a large map, how many items have begun."""
    done: int = 0
    failed: int = 0
    """For a map, how many of the visits inside it have ended so."""
    said: float = 0

    @property
    def figures(self) -> str:
        if self.ended and self.ended.skipped:
            return "skipped"
        duration = self.ended.duration if self.ended else (time.monotonic() - self.began) * 1000
        parts = [seconds(duration), *([counted(self.tokens, "token")] if self.tokens else [])]
        if self.items:
            parts.append(counted(self.items, "item") + ("" if self.ended else " begun"))
            parts.append(f"{counted(self.done, 'visit')} done")
            parts += [f"{self.failed:,} failed"] if self.failed else []
        return ", ".join(parts)

    @property
    def failure(self) -> str:
        error = self.ended and self.ended.error
        if not error:
            return ""
        # Its cause is on the line of the visit where it began.
        return error.kind if error.kind == "child" else brief(f"{error.kind}: {error.message}")


class Progress:
    """Prints a line as each visit starts and ends."""

    def __init__(self) -> None:
        self.run: str | None = None
        self.rows: dict[str, Row] = {}

    def on_event(self, event: Event) -> None:
        if isinstance(event, FlowStarted) and self.run is None:
            self.run = event.run_id
            say(f"{'resuming' if event.resumed else 'run'} {event.run_id}: {event.flow}")
        elif event.visit is None:
            return
        elif isinstance(event, StepCompleted):
            for path in (event.visit, *self.around(event.visit)):
                if row := self.rows.get(path):
                    row.tokens += event.step.tokens.total
        elif isinstance(event, VisitStarted) and event.run_id == self.run:
            if not self._large_map_around(event.visit):
                self._add(event.visit)
                self.started(event.visit)
        elif isinstance(event, VisitEnded) and event.run_id == self.run:
            self._end(event.visit, event)

    def _add(self, path: str) -> None:
        outer = self.around(path)
        self.rows[path] = Row(path[len(outer[-1]) :].lstrip("/") if outer else path, len(outer))

    def _end(self, path: str, event: VisitEnded) -> None:
        large = self._large_map_around(path)
        for outer, _ in VisitPath(path).items:
            if row := self.rows.get(outer):
                row.done, row.failed = row.done + event.ok, row.failed + (not event.ok)
        if large:
            self.counted(large, self.rows[large])
            if event.ok or self.rows[large].failed > FAILURES_SHOWN:
                return
            self._add(path)
        row = self.rows.setdefault(path, Row(path, 0))
        row.ended = event
        self.ended(path, row)

    def _large_map_around(self, path: str) -> str | None:
        """The map in whose count a visit is shown, if any."""
        for outer, item in VisitPath(path).items:
            if item > ITEMS_SHOWN:
                if outer not in self.rows:  # It began before a resume.
                    self._add(outer)
                    self.started(outer)
                self.rows[outer].items = max(self.rows[outer].items, item)
                return outer
        return None

    def around(self, path: str) -> list[str]:
        """The blocks that a visit is in, outermost first."""
        prefixes = reversed(VisitPath(path).enclosing)
        return [prefix for prefix in prefixes if prefix in self.rows]

    def started(self, path: str) -> None:
        say(f"start  {path}")

    def counted(self, path: str, row: Row) -> None:
        if (now := time.monotonic()) - max(row.said, row.began) >= COUNT_SECONDS:
            row.said = now
            say(f"so far {path} ({row.figures})")

    def ended(self, path: str, row: Row) -> None:
        say(
            f"{'failed' if row.failure else 'done  '} {path} ({row.figures}) {row.failure}".rstrip()
        )

    @contextmanager
    def quiet(self) -> Iterator[None]:
        """Keep the terminal free for a question."""
        yield

    @contextmanager
    def shown(self) -> Iterator[None]:
        unsubscribe = observers.subscribe(self.on_event)
        try:
            yield
        finally:
            unsubscribe()
