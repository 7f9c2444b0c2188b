"""A workflow as a program: its walk is its own function, replayed against its journal."""

import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from rabbet.arguments import MAX_INPUT_BYTES
from rabbet.durable.call_results import result_text
from rabbet.durable.facts import Options, Retried, Reused, VisitBegun, Wait
from rabbet.durable.journal import Fact
from rabbet.durable.log import RunLog
from rabbet.durable.nested import own_facts
from rabbet.durable.options import RunConfig
from rabbet.durable.program import Performer, RunContext
from rabbet.durable.result import Run
from rabbet.durable.walk import IdleWalk, Walk
from rabbet.errors import Refused
from rabbet.flow.walk import SEMANTICS
from rabbet.models import ModelUnavailable, resolve_model
from rabbet.runtime.preflight import check_models_on_engine
from rabbet.runtime.programs.python import PythonProgram
from rabbet.runtime.programs.references import reference_to
from rabbet.runtime.workflows import codec
from rabbet.runtime.workflows.definition import WorkflowDefinition
from rabbet.runtime.workflows.performer import WorkflowPerformer
from rabbet.runtime.workflows.reuse import EarlierCalls, has_done_anything_anew
from rabbet.runtime.workflows.steps import StepTool
from rabbet.runtime.workflows.visits import StepRequest
from rabbet.runtime.workflows.walk import FunctionWalk
from rabbet.store.facts import Launched, WorkflowLaunch
from rabbet.tools import Tool


def first_fact(workflow: WorkflowDefinition, input: Any, options: Options) -> Launched:
    """`input` is what `WorkflowDefinition.input_from` gave."""
    if len(result_text(input)) > MAX_INPUT_BYTES:
        raise ValueError("the input is larger than 10 MB: pass a path instead, for a step to read")
    launch = WorkflowLaunch(
        name=workflow.name,
        reference=reference_to(workflow, workflow.made_in),
        started=time.time(),
        seed=secrets.token_hex(16),
    )
    return Launched("", None, input, options, SEMANTICS, workflow=launch)


async def prepare_workflow(
    workflow: WorkflowDefinition, input: Any, given: Mapping[str, Any]
) -> tuple[Launched, RunConfig]:
    """Check a launch, and give its first fact and its options. `input` is as for `first_fact`."""
    config = RunConfig.for_launch(given)
    if config.engine:
        config = replace(config, saved=await config.engine.accept(config, uses_tree=False))
        await check_models_on_engine(config, [config.saved.model])
    else:
        _check_model(config)
    return first_fact(workflow, input, config.saved), config


def _check_model(config: RunConfig) -> None:
    try:
        if model := config.model or config.saved.model:
            resolve_model(model)
    except ModelUnavailable as error:
        raise Refused(str(error)) from None


class WorkflowProgram(PythonProgram):
    kind = "workflow"
    source_type = WorkflowDefinition

    replayed = (*PythonProgram.replayed, VisitBegun, Retried)

    _walk: FunctionWalk | None = None

    def walk(self, facts: Sequence[Fact]) -> Walk:
        if self.launched.options.temporal and self.roots is None:
            return IdleWalk()  # A worker runs the function.
        self.close()
        workflow: WorkflowDefinition = self.source
        self._walk = workflow.walk(self.run, own_facts(list(facts)))
        return self._walk

    def close(self) -> None:
        if self._walk:
            self._walk.close()

    async def performer(self, context: RunContext) -> Performer:
        if not (source := self.launched.rerun_of):
            return WorkflowPerformer(context)
        own = [entry.fact for entry in await self.store.read_kinds(self.run, [VisitBegun, Reused])]
        facts = [entry.fact for entry in await self.store.read(source)]
        start, has_changed = self.launched.rerun_from, has_done_anything_anew(own)
        earlier = EarlierCalls(
            context, source, facts, start, has_changed=has_changed, walk=self._walk
        )
        return WorkflowPerformer(context, earlier)

    async def check_resume(
        self, config: RunConfig, log: RunLog, walk: Walk
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        if not config.saved.temporal:
            _check_model(config)
        if not (walk.result and (origin := walk.result.origin)):
            return (), ()
        if not origin.keys:
            raise Refused(
                f"run {self.run} failed with `{origin.error.kind}`, and its code would fail the "
                f"same way again: {origin.error.message}. Mend the code and resume, or use "
                f"`rabbet rerun {self.run}`."
            )
        return origin.keys, ()

    async def clean_up(self, run: Run, log: RunLog) -> Run:
        return replace(run, notes=(*run.notes, *self._walk.notes)) if self._walk else run

    async def typed(self, run: Run) -> Run:
        if not run.ok:
            return run
        try:
            return replace(run, output=codec.decode(run.output, self.source.function.returns))
        except (Refused, ValueError) as error:
            return replace(run, notes=(*run.notes, f"The output is JSON data, because {error}"))

    async def tool_of(self, wait: Wait) -> Tool | None:
        return StepTool(step) if (step := await self._step_of(wait)) else None

    async def check_result(self, wait: Wait, result: Any) -> None:
        if step := await self._step_of(wait):
            try:
                codec.decode(result, step.function.returns)
            except ValueError as error:
                raise ValueError(f"the workflow needs {step.name}'s result: {error}") from None

    async def _step_of(self, wait: Wait) -> StepRequest | None:
        """Only a replay can say which function a step is."""
        with suppress(Refused):
            facts = [entry.fact for entry in await self.store.read_kinds(self.run, self.replayed)]
            walk = self.source.walk(self.run, own_facts(facts))
            visits = [visit for visit in walk.pending.values() if visit.path == wait.visit]
            walk.close()
            if visits and isinstance(visits[0], StepRequest) and not wait.agent:
                return visits[0]
        return None
