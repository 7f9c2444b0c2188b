"""Telling observers about a flow's run and its visits."""

import time
from typing import Any

from rabbet.events import FlowEnded, FlowStarted, VisitEnded, VisitStarted, observers
from rabbet.flow.walk import Change, Entered, Left
from rabbet.runtime.result import Run


class FlowReporter:
    """`runs` ends with the flow's own run."""

    def __init__(self, flow: str, runs: tuple[str, ...]) -> None:
        self._flow = flow
        self._runs = runs
        self._run: dict[str, Any] = {"run_id": runs[-1], "ancestors": runs[:-1]}
        self._began = time.perf_counter()
        self._entered: dict[str, float] = {}

    def started(self, input: Any, *, resumed: bool) -> None:
        observers.emit(FlowStarted(**self._run, flow=self._flow, input=input, resumed=resumed))

    def tell(self, change: Change) -> None:
        if not observers.hears(self._runs):
            return
        if isinstance(change, Entered):
            self._entered[change.path] = time.perf_counter()
            observers.emit(VisitStarted(**self._run, visit=change.path, node_kind=change.node.kind))
        elif isinstance(change, Left):
            ended = VisitEnded(
                **self._run,
                visit=change.path,
                node_kind=change.node.kind,
                ok=change.ending.error is None,
                output=change.ending.output,
                error=change.ending.error,
                duration=_since(self._entered.pop(change.path, self._began)),
            )
            observers.emit(ended)

    def ended(self, run: Run) -> None:
        ended = FlowEnded(
            **self._run,
            flow=self._flow,
            status=run.status,
            ok=run.ok,
            output=run.output,
            error=run.error,
            path=run.path,
            tokens=run.tokens,
            cost=run.cost,
            cost_partial=run.cost_partial or None,
            duration=_since(self._began),
        )
        observers.emit(ended)


def _since(moment: float) -> float:
    return (time.perf_counter() - moment) * 1000
