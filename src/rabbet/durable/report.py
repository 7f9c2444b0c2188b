"""Telling observers about a durable run and its visits."""

import time
from typing import Any

from rabbet.durable.result import Run
from rabbet.durable.walk import Change, Entered, Left
from rabbet.events import FlowEnded, FlowStarted, VisitEnded, VisitStarted, observers
from rabbet.values import as_json


class RunReporter:
    """`runs` ends with the run's own id. The events call any program a flow."""

    def __init__(self, program: str, runs: tuple[str, ...]) -> None:
        self._program = program
        self._runs = runs
        self._run: dict[str, Any] = {"run_id": runs[-1], "ancestors": runs[:-1]}
        self._began = time.time()
        self._entered: dict[str, float] = {}

    def is_heard(self) -> bool:
        return observers.hears(self._runs)

    def started(self, input: Any, *, resumed: bool) -> None:
        observers.emit(FlowStarted(**self._run, flow=self._program, input=input, resumed=resumed))

    def tell(self, change: Change, at: float | None = None) -> None:
        """`at` is when it happened, if that was on another machine and not just now."""
        if not self.is_heard():
            return
        at = at or time.time()
        about: dict[str, Any] = self._run | {"time": at}
        if isinstance(change, Entered):
            self._entered[change.path] = at
            observers.emit(VisitStarted(**about, visit=change.path, node_kind=change.node.kind))
        elif isinstance(change, Left):
            ended = VisitEnded(
                **about,
                visit=change.path,
                node_kind=change.node.kind,
                ok=change.ending.error is None,
                skipped=change.skipped or None,
                output=change.ending.output,
                error=change.ending.error,
                duration=_between(self._entered.pop(change.path, self._began), at),
            )
            observers.emit(ended)

    def ended(self, run: Run[Any]) -> None:
        if not self.is_heard():
            return
        output = as_json(run.output)
        ended = FlowEnded(
            **self._run,
            flow=self._program,
            status=run.status,
            ok=run.ok,
            output=output,
            error=run.error,
            path=run.path,
            tokens=run.tokens,
            cost=run.cost,
            cost_partial=run.cost_partial or None,
            duration=_between(self._began, time.time()),
        )
        observers.emit(ended)


def _between(start: float, end: float) -> float:
    return max(end - start, 0) * 1000
