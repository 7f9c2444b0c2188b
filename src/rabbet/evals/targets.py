"""What a suite tests, an agent or a flow, behind one face."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from msgspec.structs import replace

from rabbet.agent import Agent, AgentError
from rabbet.agent.recording import local_recorder
from rabbet.durable.approvals import Approver
from rabbet.durable.scope import current_scope
from rabbet.evals import effects
from rabbet.evals.effects import Approving, Effect
from rabbet.evals.typed_data import with_decimal_objects
from rabbet.flow.faults import Fault, FlowFaults
from rabbet.flow.nodes import AgentNode
from rabbet.flow.survey import placed_nodes
from rabbet.models import Model, default_model_name, name_of, resolve_model
from rabbet.runtime import Flow, Run, Workflow
from rabbet.runtime.loading import Program, known_input_type
from rabbet.runtime.perform.team import Team
from rabbet.store import open_store
from rabbet.store.record_writer import RecordWriter
from rabbet.store.recorder import keeps_content
from rabbet.tools.threads import off_loop
from rabbet.values import ValueType, value_type_of
from rabbet.values.classes import exact_type
from rabbet.values.types import STRING, TEXT

ModelChoice = str | Model | None
"""None leaves each agent the model that it names."""
StorePlace = str | Path | None


@runtime_checkable
class Target(Protocol):
    name: str
    input: ValueType
    output: ValueType | None
    """None where no flow type can express it, and nothing can be checked before the run."""

    def models(self, model: ModelChoice) -> list[str | Model]: ...

    async def check(self, input: Any, model: ModelChoice) -> None:
        """Raise what would stop every case, such as a missing key."""

    async def run(self, input: Any, store: StorePlace, **options: Any) -> Any:
        """The output of a run that is then in the store. A failure raises `AgentError`.

        The options are `model`, `run_id`, `observer`, `deps` and, if the suite has any, `tags` and
        `approver`.
        """


class AgentTarget:
    def __init__(self, agent: Agent[Any]) -> None:
        self.name = agent.name
        self.input: ValueType = STRING
        self.output = TEXT if agent.output is None else value_type_of(agent.output)
        self.output_type = agent.output
        self.failover = agent.failover
        self._agent = agent

    def agent(self, model: ModelChoice) -> Agent[Any]:
        return self._agent

    def effects(self) -> Iterable[Effect]:
        return effects.of_agent(self._agent)

    def models(self, model: ModelChoice) -> list[str | Model]:
        return [model or self.agent(model).model or default_model_name()]

    async def check(self, input: Any, model: ModelChoice) -> None:
        resolve_model(entry := self.models(model)[0], self._agent.failover)
        for agent in self._agent.team[1:]:
            resolve_model(model or agent.model or entry, agent.failover)
        for agent in self._agent.team:
            if agent.compact and agent.compact.model:
                resolve_model(agent.compact.model)

    async def run(self, input: Any, store: StorePlace, **options: Any) -> Any:
        # A sample is a turn that is recorded, so that `record(content=False)` holds for it too.
        writer = RecordWriter(open_store(store), content=keeps_content())
        outer = local_recorder.set(writer)
        try:
            result = await self.agent(options["model"]).prompt(input, **options)
        finally:
            local_recorder.reset(outer)
            await off_loop(writer.close)
        return result.output


class AgentFile(AgentTarget):
    """As in a flow, the model under test is its delegates' too."""

    def __init__(self, team: Team, name: str) -> None:
        super().__init__(team.agent(name))
        self._team = team

    def agent(self, model: ModelChoice) -> Agent[Any]:
        outer = current_scope.get()
        return self._team.agent(self.name, model, sandboxed=bool(outer and outer.sandbox))


class FlowTarget:
    def __init__(self, flow: Flow) -> None:
        self.name = flow.name
        self.input = flow.input
        self.output = flow.output
        self.failover = [name for each in flow.checked.agents.values() for name in each.failover]
        self._flow = flow

    def effects(self) -> Iterable[Effect]:
        return effects.of_flow(self._flow)

    def models(self, model: ModelChoice) -> list[str | Model]:
        flow = self._flow.checked
        named = (
            node.model or setter.model or flow.agents[agent].model
            for node, setter in placed_nodes(flow)
            if isinstance(node, AgentNode)
            for agent in node.agents
        )
        return (
            [model] if model else [*dict.fromkeys(name or default_model_name() for name in named)]
        )

    async def check(self, input: Any, model: ModelChoice) -> None:
        try:
            await self._flow.prepare(input, model=model)
        except FlowFaults as refusal:
            raise FlowFaults([*map(_with_cure_for_evals, refusal.faults)]) from None

    async def run(self, input: Any, store: StorePlace, **options: Any) -> Any:
        output = _output_of(await self._flow.run(input, store=store, **options))
        return with_decimal_objects(output, self.output)


class WorkflowTarget:
    def __init__(self, workflow: Workflow[Any, ...]) -> None:
        if (input := known_input_type(workflow)) is None:
            raise TypeError(f"a suite needs the type of {workflow.name}'s input: annotate it")
        self.name = workflow.name
        self.input = input
        self.output = workflow.output
        self.output_type = workflow.function.returns
        self._workflow = workflow

    def effects(self) -> Iterable[Effect]:
        return [Effect("any that the workflow comes to, and its steps")]

    def models(self, model: ModelChoice) -> list[str | Model]:
        """Which agents a workflow calls is known only once it runs."""
        return [model] if model else []

    async def check(self, input: Any, model: ModelChoice) -> None:
        if model:
            resolve_model(model)

    async def run(self, input: Any, store: StorePlace, **options: Any) -> Any:
        return _output_of(await self._workflow.run(input, store=store, **options))


def _with_cure_for_evals(fault: Fault) -> Fault:
    why = "nobody answers in an eval; give it a `default`, which every case then takes"
    return replace(fault, message=why) if fault.code == "unattended-ask" else fault


def _output_of(run: Run) -> Any:
    if error := run.error:
        raise AgentError(error.kind, (f"{run.path}: " if run.path else "") + error.message, run.id)
    if not run.ok:
        raise AgentError("nobody", f"the run is {run.status}, at {run.waiting[0].visit}", run.id)
    return run.output


def output_type_of(target: Target) -> Any:
    """The Python type of the output, or None. A flow has none, and a user's own target may not."""
    return getattr(target, "output_type", None)


def exact_output_of(target: Target) -> ValueType | None:
    """The output's type with its dates and decimals, which `output` has only for a flow."""
    if (annotation := output_type_of(target)) not in (None, str):
        with suppress(TypeError):
            return exact_type(annotation) or target.output
    return target.output


def effects_of(target: Target, approver: Approver | None) -> tuple[list[str], list[str]]:
    """The tools that are not idempotent: those that may run, and those that are always denied."""
    live, denied = dict[str, None](), dict[str, None]()
    for each in getattr(target, "effects", tuple)():
        may_pass = each.name in approver.tools if isinstance(approver, Approving) else approver
        (denied if each.needs_approver and not may_pass else live)[each.name] = None
    return [*live], [name for name in denied if name not in live]


def failover_of(target: Target) -> list[str]:
    """The names of the models that may answer in place of the target's own."""
    return [*dict.fromkeys(map(name_of, getattr(target, "failover", ())))]


def as_target(given: Program | Target) -> Target:
    if isinstance(given, Target):
        return given
    if isinstance(given, Agent):
        return AgentTarget(given)
    if isinstance(given, Flow):
        return FlowTarget(given)
    if isinstance(given, Workflow):
        return WorkflowTarget(given)
    raise TypeError(
        f"a suite tests an Agent or a Flow (see load_flow) or a Workflow, not {given!r:.80}"
    )
