"""One sample: the target's run on a case, and then its metrics."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from rabbet.agent import AgentError
from rabbet.durable.approvals import Approver
from rabbet.durable.budget import Meter
from rabbet.durable.scope import Scope, current_scope
from rabbet.errors import StoreError
from rabbet.evals.cases import Case
from rabbet.evals.metrics.metric import Grade, Metric, Trial
from rabbet.evals.results import Sample
from rabbet.evals.targets import ModelChoice, StorePlace, Target, output_type_of
from rabbet.evals.typed_data import plain_data
from rabbet.events import (
    AgentCompleted,
    AgentFailed,
    Event,
    FlowEnded,
    Spend,
    StepCompleted,
    ToolCall,
    new_run_id,
)
from rabbet.models import ModelError, redact
from rabbet.models.resolve import without_failover
from rabbet.runtime.deps import deps_for
from rabbet.values import as_json


class _Watch:
    """Hears what a run calls and uses, which is known this way however the run ends."""

    def __init__(self) -> None:
        self.run = new_run_id()
        self.calls: list[ToolCall] = []
        self.spend = Spend()
        self.duration = 0.0

    def __call__(self, event: Event) -> None:
        if isinstance(event, StepCompleted):
            self.calls += event.step.tool_calls
        elif (
            isinstance(event, AgentCompleted | AgentFailed | FlowEnded) and event.run_id == self.run
        ):
            partial = event.cost is None or (isinstance(event, FlowEnded) and event.cost_partial)
            self.spend = Spend(event.tokens, event.cost or 0.0, bool(partial))
            self.duration = event.duration


async def take_sample(
    case: Case,
    repeat: int,
    *,
    target: Target,
    model: ModelChoice,
    metrics: Sequence[Metric],
    timeout: float | None,
    store: StorePlace,
    deps: Any,
    tags: Mapping[str, str],
    approver: Approver | None,
) -> Sample:
    watch = _Watch()
    known: dict[str, Any] = {"repeat": repeat, "run": watch.run}
    try:
        async with asyncio.timeout(timeout) as clock:
            options: dict[str, Any] = {"model": model, "run_id": watch.run, "observer": watch}
            options["deps"] = await deps_for(deps, {**tags, "case": case.name})
            options |= {"tags": tags} if tags else {}
            options |= {"approver": approver} if approver else {}
            with without_failover(model):
                output = await target.run(as_json(case.input), store, **options)
        known["output"] = plain_data(output, output_type_of(target))
    except StoreError:
        raise
    except Exception as error:
        known |= {"spend": watch.spend, "duration": watch.duration}
        return Sample(**known, passed=False, error="run", reason=_why(error, clock, timeout))

    trial = Trial(
        input=as_json(case.input),  # Copies, so that no metric changes a later repeat's.
        expect=as_json(case.expect),
        output=output,
        calls=tuple(watch.calls),
        spend=watch.spend,
        duration=watch.duration,
        output_type=output_type_of(target),
        value_type=target.output,
    )
    meter = Meter()
    grades, broken = await _grade(trial, metrics, meter, timeout)
    failures = [grade.reason or f"{name} failed" for name, grade in grades if not grade.passed]
    return Sample(
        **known,
        passed=not (broken or failures),
        error="metric" if broken else None,
        reason=as_json("; ".join([*broken, *failures])) or None,
        grades=tuple(grades),
        spend=watch.spend + meter.spend,
        duration=watch.duration,
    )


async def _grade(
    trial: Trial, metrics: Sequence[Metric], meter: Meter, timeout: float | None
) -> tuple[list[tuple[str, Grade]], list[str]]:
    """The grades, and why any metric gave none. Any agent that a metric runs charges `meter`."""
    grades, broken = [], []
    deadline = timeout and asyncio.get_running_loop().time() + timeout
    outer = current_scope.get() or Scope()  # A tool may have started the suite.
    token = current_scope.set(Scope(meter=meter, sandbox=outer.sandbox, tree=outer.tree))
    try:
        for metric in metrics:
            try:
                async with asyncio.timeout_at(deadline) as clock:
                    grades.append((metric.name, await metric.grade(trial)))
            except Exception as error:
                broken.append(f"the metric {metric.name} failed: {_why(error, clock, timeout)}")
    finally:
        current_scope.reset(token)
    return grades, broken


def _why(error: Exception, clock: asyncio.Timeout, timeout: float | None) -> str:
    if clock.expired():
        return f"timeout: it took longer than the suite's {timeout:g} s"
    is_ours = isinstance(error, AgentError | ModelError)
    return str(as_json(redact(str(error) if is_ours else f"{type(error).__name__}: {error}")))
