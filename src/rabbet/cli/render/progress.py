"""Showing a run as it goes, in plain lines. On a terminal, `LiveTree` draws it as a tree."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rabbet.cli.render.output import say, seconds
from rabbet.durable.keys import VisitPath
from rabbet.events import Event, FlowStarted, StepCompleted, VisitEnded, VisitStarted, observers
from rabbet.values.display import brief, counted


@dataclass(slots=True)
class Row:
    label: str
    depth: int
    began: float = field(default_factory=time.monotonic)
    tokens: int = 0
    ended: VisitEnded | None = None

    @property
    def figures(self) -> str:
        if self.ended and self.ended.skipped:
            return "skipped"
        duration = self.ended.duration if self.ended else (time.monotonic() - self.began) * 1000
        return seconds(duration) + (f", {counted(self.tokens, 'token')}" if self.tokens else "")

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
            outer = self.around(event.visit)
            label = event.visit[len(outer[-1]) :].lstrip("/") if outer else event.visit
            self.rows[event.visit] = Row(label, len(outer))
            self.started(event.visit)
        elif isinstance(event, VisitEnded) and event.run_id == self.run:
            row = self.rows.setdefault(event.visit, Row(event.visit, 0))
            row.ended = event
            self.ended(event.visit, row)

    def around(self, path: str) -> list[str]:
        """The blocks that a visit is in, outermost first."""
        prefixes = reversed(VisitPath(path).enclosing)
        return [prefix for prefix in prefixes if prefix in self.rows]

    def started(self, path: str) -> None:
        say(f"start  {path}")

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
