"""`Flow`: a checked flow file, ready to run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from rabbet.agent import Approver
from rabbet.arguments import check_options
from rabbet.blocking import block_on
from rabbet.events import Observer, new_run_id
from rabbet.flow.nodes import CheckedFlow
from rabbet.flow.render import Plan, plan
from rabbet.flow.snapshot import Snapshot
from rabbet.flow.survey import uses_tree
from rabbet.flow.walk import Walk
from rabbet.models import Model, default_model_name, name_of
from rabbet.runtime.catalogue import find_flow
from rabbet.runtime.control import see_through
from rabbet.runtime.dry.run import DryRun, dry_run
from rabbet.runtime.engine import Engine
from rabbet.runtime.holding import Holding
from rabbet.runtime.launch import check_limits, checked_input, launch
from rabbet.runtime.perform.people import Asker
from rabbet.runtime.perform.performer import Hooks
from rabbet.runtime.result import Run
from rabbet.runtime.reuse.earlier import Earlier
from rabbet.store import open_store
from rabbet.store.facts import Launched, Options
from rabbet.values import example
from rabbet.values.types import ValueType

T = TypeVar("T")


class RunOptions(TypedDict, total=False):
    model: str | Model | None
    """For every agent, whatever the files say."""
    store: str | Path | None
    ask: Asker | Literal["park", "default"] | None
    """Who answers questions and approvals: a function, a later `answer`, or nobody."""
    approver: Approver | None
    timeout: float | None
    """Seconds for each agent turn."""
    max_tokens: int | None
    max_usd: float | None
    tree: str | Path
    """The working tree; by default, the working directory."""
    deps: Any
    observer: Observer | None
    run_id: str
    engine: Engine | None
    """Where to run it if not in this process: a `rabbet.temporal.Temporal`."""


class Flow:
    def __init__(self, checked: CheckedFlow, snapshot: Snapshot) -> None:
        self.checked = checked
        self.snapshot = snapshot

    @property
    def name(self) -> str:
        return self.checked.name

    @property
    def description(self) -> str:
        return self.checked.description

    @property
    def input(self) -> ValueType:
        return self.checked.input

    @property
    def output(self) -> ValueType | None:
        return self.checked.output

    async def run(self, input: Any, **options: Unpack[RunOptions]) -> Run:
        """Run it as far as it can go. What can be known wrong at launch raises `FlowFaults`."""
        return await self.start(*await self.prepare(input, **options), options)

    def run_sync(self, input: Any, **options: Unpack[RunOptions]) -> Run:
        return block_on(self.run(input, **options))

    def dry_run(
        self, input: Any = None, *, script: Mapping[str, Any] | str | Path | None = None
    ) -> DryRun:
        """Walk it with no model, tool, script or git. What is not given is made up."""
        input = example(self.input) if input is None else checked_input(self.checked, input)
        return dry_run(self.checked, input, script)

    def plan(self, *, timeout: float | None = None) -> Plan:
        """Its worst case in turns, model calls and time."""
        return plan(self.checked, timeout=timeout)

    async def prepare(self, input: Any, **options: Unpack[RunOptions]) -> tuple[Launched, Hooks]:
        """Check a launch, and give what would be stored of it and what cannot be."""
        check_options(options, RunOptions)
        model, ask = options.get("model"), options.get("ask") or "default"
        if not callable(ask) and ask not in ("park", "default"):
            raise ValueError(f"ask takes a function, 'park' or 'default', not {ask!r}")
        hooks = Hooks(
            model=None if isinstance(model, str) else model,
            asker=ask if callable(ask) else None,
            approver=options.get("approver"),
            deps=options.get("deps"),
        )
        stored = Options(
            tree=str(Path(options.get("tree", ".")).absolute()),
            model=None if model is None else name_of(model),
            default_model=default_model_name(),
            timeout=options.get("timeout"),
            max_tokens=_given_or(options.get("max_tokens"), self.checked.budget_tokens),
            max_usd=_given_or(options.get("max_usd"), self.checked.budget_usd),
            ask="prompt" if callable(ask) else ask,
        )
        check_limits(stored)
        if not Path(stored.tree).is_dir():
            raise ValueError(f"tree must be a folder, and {stored.tree} is none")
        if engine := options.get("engine"):
            store = open_store(options.get("store"))
            tools = self.snapshot.tools.values()
            in_tree = uses_tree(self.checked) or any(tool.uses_tree for tool in tools)
            stored = await engine.accept(store, stored, hooks, uses_tree=in_tree)
        return await launch(self.checked, self.snapshot, input, stored, hooks.model), hooks

    async def start(
        self, launched: Launched, hooks: Hooks, options: RunOptions, earlier: Earlier | None = None
    ) -> Run:
        """Run what `prepare` gave."""
        store = open_store(options.get("store"))
        holding = Holding(
            store=store,
            lease=await store.create(options.get("run_id") or new_run_id(), launched),
            flow=self.checked,
            launched=launched,
            options=launched.options,
            walk=Walk(self.checked, launched.input, timeout=launched.options.timeout),
            hooks=hooks,
            earlier=earlier,
            observer=options.get("observer"),
        )
        engine = options.get("engine")
        return await (engine.hold(holding) if engine else see_through(holding))

    def __repr__(self) -> str:
        return f"Flow({self.name!r})"


def load_flow(name_or_path: str | Path) -> Flow:
    """Read and check a flow. Raises `FlowFaults`, with every fault in it."""
    return Flow(*find_flow(name_or_path))


def _given_or(given: T | None, otherwise: T | None) -> T | None:
    return otherwise if given is None else given
