"""Turning events into OpenTelemetry spans.

A run or a visit has a span that is open from its first event to its last. Model and tool calls are
reported only after they end, so their spans are written at once, with their real times.
"""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable
from typing import Any

from rabbet.events import conventions
from rabbet.events.records import (
    AgentCompleted,
    AgentFailed,
    AgentStarted,
    Event,
    FlowEnded,
    FlowStarted,
    Step,
    StepCompleted,
    VisitEnded,
    VisitStarted,
)
from rabbet.events.registry import observers

try:
    from opentelemetry import trace
except ImportError as error:
    cure = 'run `pip install ".[otel]"` in a clone of Rabbet'
    raise ImportError(f"tracing needs the otel extra: {cure}") from error

_RUN = ""
"""A run's open spans are keyed by visit path. This is the key of the span of the run itself."""
_LAST_OF_PATH = re.compile(r"(/[^/#\[:]*(:[a-z]+)?|#\d+|\[\d+\]|:\d[\d.+~_]*)$")


def instrument(
    tracer_provider: trace.TracerProvider | None = None, *, content: bool = False
) -> Callable[[], None]:
    """Trace every run that starts from now on, and return a function that stops the tracing.

    Args:
        tracer_provider: Where the spans go. By default, OpenTelemetry's global provider.
        content: Whether spans include prompts, answers, arguments, results and error messages.
    """
    spans = _Spans(trace.get_tracer("rabbet", tracer_provider=tracer_provider), content)
    unsubscribe = observers.subscribe(spans)

    def stop() -> None:
        unsubscribe()
        spans.end_all()

    return stop


class _OpenSpan:
    def __init__(self, span: trace.Span, began: float) -> None:
        self.span = span
        self.began = began
        self.steps_traced = 0


class _Spans:
    def __init__(self, tracer: trace.Tracer, content: bool) -> None:
        self._tracer = tracer
        self._content = content
        self._lock = threading.RLock()
        self._runs: dict[str, dict[str, _OpenSpan]] = {}

    def __call__(self, event: Event) -> None:
        with self._lock:
            match event:
                case AgentStarted():
                    self._begin(event, _RUN, conventions.agent(event, self._content))
                case FlowStarted():
                    self._begin(event, _RUN, conventions.flow(event, self._content))
                case VisitStarted(visit=str(path)) if path:
                    self._begin(event, path, conventions.visit(event))
                case StepCompleted():
                    self._steps(event, (event.step,))
                case AgentCompleted() | AgentFailed():
                    # A step that was cut short has had no event of its own.
                    self._steps(event, event.steps)
                    self._end(event, _RUN, conventions.agent_ending(event, self._content))
                case FlowEnded():
                    self._end(event, _RUN, conventions.flow_ending(event, self._content))
                case VisitEnded(visit=str(path)) if path:
                    self._end(event, path, conventions.visit_ending(event, self._content))

    def end_all(self) -> None:
        with self._lock:
            for run in list(self._runs):
                self._abandon(run, _RUN, time.time())

    def _begin(self, event: Event, key: str, opening: conventions.SpanStart) -> None:
        self._abandon(event.run_id, key, event.time)
        span = self._start(opening, self._parent(event), event.time)
        self._runs.setdefault(event.run_id, {})[key] = _OpenSpan(span, event.time)

    def _end(self, event: Event, key: str, ending: conventions.SpanEnd) -> None:
        if ended := self._runs.get(event.run_id, {}).pop(key, None):
            _finish(ended.span, ending, event.time)
        self._abandon(event.run_id, key, event.time)

    def _abandon(self, run: str, key: str, now: float) -> None:
        """End a span whose last event will not come. For a run's span, end its visits' too."""
        spans = self._runs.get(run, {})
        for each in list(spans) if key == _RUN else [key]:
            if left := spans.pop(each, None):
                _finish(left.span, conventions.SpanEnd({"rabbet.unfinished": True}), now)
        if not spans:
            self._runs.pop(run, None)

    def _parent(self, event: Event) -> trace.Span | None:
        """The nearest open span around the event, or None to use the caller's current span."""
        for run in (event.run_id, *reversed(event.ancestors)):
            spans, path = self._runs.get(run, {}), event.visit or _RUN
            while path and path not in spans:
                last = _LAST_OF_PATH.search(path)
                path = path[: last.start()] if last else _RUN
            if path in spans:
                return spans[path].span
        return None

    def _steps(self, event: Event, steps: tuple[Step, ...]) -> None:
        run = self._runs.get(event.run_id, {}).get(_RUN)
        if run is None:
            return
        for step in steps:
            if step.iteration <= run.steps_traced:
                continue
            run.steps_traced = step.iteration
            for call in conventions.calls(step, self._content):
                if call.started >= run.began:  # An earlier call was traced before the run resumed.
                    span = self._start(call.opening, run.span, call.started)
                    _finish(span, call.ending, call.started + call.duration / 1000)

    def _start(
        self, opening: conventions.SpanStart, parent: trace.Span | None, at: float
    ) -> trace.Span:
        return self._tracer.start_span(
            opening.name,
            context=trace.set_span_in_context(parent) if parent else None,
            kind=trace.SpanKind.CLIENT if opening.remote else trace.SpanKind.INTERNAL,
            attributes=_without_none(opening.attributes),
            start_time=int(at * 1e9),
        )


def _finish(span: trace.Span, ending: conventions.SpanEnd, at: float) -> None:
    span.set_attributes(_without_none({**ending.attributes, "error.type": ending.error}))
    if ending.error:
        span.set_status(trace.StatusCode.ERROR, ending.message)
    span.end(int(at * 1e9))


def _without_none(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
