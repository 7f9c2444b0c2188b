"""Telling observers about one agent run. An event is built only if someone is there to hear it."""

import asyncio
import time
from typing import Any

from rabbet.agent.result import AgentError
from rabbet.agent.turn import Turn, shown_arguments
from rabbet.durable.budget import Meter
from rabbet.durable.call_results import explain, result_text
from rabbet.durable.halts import Stopped, Waiting
from rabbet.durable.scope import Scope
from rabbet.errors import Blocked
from rabbet.events import (
    AgentCompleted,
    AgentFailed,
    AgentStarted,
    FailureKind,
    StepCompleted,
    observers,
)
from rabbet.values import as_json


class Reporter:
    def __init__(
        self,
        agent: str,
        model: str,
        scope: Scope,
        turn: Turn,
        meter: Meter,
        *,
        streaming: bool,
        conversation: str | None,
    ) -> None:
        self._agent = agent
        self._model = model
        self._input = ""
        self._scope = scope
        self._turn = turn
        self._meter = meter
        self._streaming = streaming
        self._conversation = conversation
        self._began = time.perf_counter()

    def started(self, input: str, instructions: str) -> None:
        self._input = input
        if observers.hears(self._scope.runs):
            about = self._about()
            observers.emit(AgentStarted(**about, input=self._input, instructions=instructions))

    def step(self) -> None:
        iteration = len(self._turn.exchanges)
        if observers.hears(self._scope.runs):
            step = self._turn.step(iteration)
            about = self._about() | self._so_far()
            observers.emit(StepCompleted(**about, iteration=iteration, step=step))

    def completed(self, output: Any, finish_reason: str) -> None:
        if observers.hears(self._scope.runs):
            text = output_text(output, self._turn)
            observers.emit(AgentCompleted(**self._ending(text, finish_reason)))

    def failed(self, error: BaseException) -> None:
        if observers.hears(self._scope.runs):
            kind, message = cause_of(error)
            ending = self._ending(self._turn.text, "cancelled" if kind == "cancelled" else "error")
            if kind == "provider" and self._turn.failovers:
                ending["failover_attempts"] += 1  # The last of the list was given up on too.
            observers.emit(AgentFailed(**ending, error=f"{kind}: {message}", error_kind=kind))

    def _about(self) -> dict[str, Any]:
        model, runs = self._model, self._scope.runs
        if self._turn.exchanges:
            usage = self._turn.exchanges[-1].replied.usage
            model = f"{usage.provider}/{usage.model}"
        return {
            "run_id": runs[-1],
            "ancestors": runs[:-1],
            "visit": self._scope.visit,
            "agent_name": self._agent,
            "model": model,
            "provider": model.partition("/")[0],
            "streaming": self._streaming,
            "conversation_id": self._conversation,
        }

    def _so_far(self) -> dict[str, Any]:
        spend = self._meter.spend
        return {
            "tokens": spend.tokens,
            "cost": None if spend.partial else spend.usd,
            "duration": (time.perf_counter() - self._began) * 1000,
        }

    def _ending(self, output: str, finish_reason: str) -> dict[str, Any]:
        return {
            **self._about(),
            **self._so_far(),
            "input": self._input,
            "output": output,
            "steps": self._turn.steps,
            "finish_reason": finish_reason,
            "failover_attempts": self._turn.failovers,
        }


def output_text(output: Any, turn: Turn) -> str:
    """A turn's answer: its text, or a typed answer's JSON."""
    return result_text(output_data(output, turn))


def output_data(output: Any, turn: Turn) -> Any:
    try:
        return as_json(output)
    except ValueError:  # A validator made something of it that JSON cannot hold.
        return turn.accepted and shown_arguments(turn.accepted)


def cause_of(error: BaseException) -> tuple[FailureKind, str]:
    match error:
        case AgentError():
            return error.kind, error.message
        case Blocked():
            return "blocked", explain(error)
        case GeneratorExit():
            return "cancelled", "the stream was abandoned"
        case asyncio.CancelledError() | KeyboardInterrupt():
            return "cancelled", "the run was cancelled"
        case Stopped():
            return "cancelled", "the run was stopped"
        case Waiting():
            return "cancelled", "the run waits for a person"
        case _:
            return "unavailable", explain(error)
