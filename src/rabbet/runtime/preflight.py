"""The faults that depend on how and where a flow is run, found before it costs anything."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rabbet import workspace
from rabbet.agent.runner import unpriced_message
from rabbet.durable.facts import Options
from rabbet.durable.options import RunConfig
from rabbet.errors import Refused
from rabbet.flow.faults import Fault, FlowFaults, Place, distinct
from rabbet.flow.nodes import AgentNode, AskNode, CheckedFlow, CheckNode, team_of
from rabbet.flow.snapshot import Snapshot
from rabbet.flow.survey import every_node, needs_git, placed_nodes
from rabbet.flow.walk import SEMANTICS
from rabbet.models import Model, ModelUnavailable, default_model_name, resolve_model, unpriced
from rabbet.runtime.catalogue.roots import read_source
from rabbet.runtime.flow_input import read_input
from rabbet.store.facts import Launched


async def check_launch(
    flow: CheckedFlow, snapshot: Snapshot, input: Any, options: Options, model: Model | None
) -> tuple[Launched, dict[str, bytes]]:
    """A run's first fact and its input's files. Raises `FlowFaults`, with all that there are."""
    tree, nodes = Path(options.tree), list(every_node(flow))
    faults: list[Fault] = []
    try:
        input, given, files = read_input(flow, input)
    except FlowFaults as refusal:
        faults += refusal.faults
    scripts = {}
    for node in nodes:
        if isinstance(node, CheckNode):
            try:
                scripts[node.script] = read_source(tree / node.script, "check-script-missing").text
            except FlowFaults as refusal:
                [unread] = refusal.faults
                faults.append(node.place.fault(unread.code, f"{unread.file}: {unread.message}"))
        elif isinstance(node, AskNode) and options.ask == "default" and needs_a_person(node):
            cure = "give it a `default`, or use `rabbet run` with `--ask prompt` or `--ask park`"
            faults.append(node.place.fault("unattended-ask", f"nobody is there to answer; {cure}"))
    if (first := next(filter(needs_git, nodes), None)) and not await workspace.is_repository(tree):
        why = f"this needs git, and {tree} is not in a repository; run it in one, or `git init`"
        faults.append(first.place.fault("not-a-repository", why))
    if options.temporal is None:  # Workers have keys of their own.
        faults += model_faults(flow, options, model)
    if faults:
        in_order = sorted(faults, key=lambda f: (f.file != flow.file, f.file, f.line, f.column))
        raise FlowFaults(distinct(in_order))
    launched = Launched("", replace(snapshot, scripts=scripts), input, options, SEMANTICS)
    return replace(launched, paths=files.paths, given=given), files.contents


def needs_a_person(node: AskNode) -> bool:
    return node.default is None and node.enough is None


def model_faults(flow: CheckedFlow, options: Options, given: Model | None) -> list[Fault]:
    """One for each model that cannot be used, or has no price under a budget in dollars."""
    places: dict[str | Model, Place] = {}
    for model, place in _models(flow, options, given):
        places.setdefault(model, place)
    faults = []
    for model, place in places.items():
        try:
            resolved = resolve_model(model)
            if options.max_usd is not None and (names := unpriced(resolved)):
                raise ModelUnavailable(unpriced_message(names))
        except ModelUnavailable as error:
            faults.append(place.fault("model-unavailable", str(error)))
    return faults


async def check_models_on_engine(config: RunConfig, models: Iterable[str | Model | None]) -> None:
    """Raise `Refused` for a name that no worker could use. Keys are the workers' business."""
    assert config.engine is not None
    for model in models:
        if isinstance(model, str) and (why := await config.engine.model_problem(config, model)):
            raise Refused(why)


async def model_faults_on_engine(flow: CheckedFlow, config: RunConfig) -> list[Fault]:
    """As `check_models_on_engine`, with the first place where each such name is written."""
    faults, seen = [], set[str | Model]()
    for model, place in _models(flow, config.saved, None):
        try:
            await check_models_on_engine(config, {model} - seen)
        except Refused as refusal:
            faults.append(place.fault("model-unavailable", str(refusal)))
        seen.add(model)
    return faults


def _models(
    flow: CheckedFlow, options: Options, given: Model | None
) -> Iterator[tuple[str | Model, Place]]:
    """Each model that a node may call, and where that is written. A run's own is in no file."""
    for node, setter in placed_nodes(flow):
        if not isinstance(node, AgentNode):
            continue
        unwritten = replace(node.place, source_line="")
        for name in node.agents:
            entry = flow.agents[name]
            for agent in team_of(name, flow.agents.__getitem__).values():
                choices = (
                    (given or options.model, unwritten),
                    (node.model, node.model_place),
                    (setter.model, setter.model_place),
                    (agent.model, agent.model_place),
                    (entry.model, entry.model_place),
                    (options.default_model or default_model_name(), unwritten),
                )
                yield next((model, place) for model, place in choices if model)
                yield from ((model, agent.failover_place) for model in agent.failover)
                if agent.compact and agent.compact.model:
                    yield agent.compact.model, agent.compact_place
