"""`Flow`: a checked flow file, ready to run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from msgspec.structs import replace

from rabbet.blocking import block_on
from rabbet.durable.options import RunConfig, RunOptions
from rabbet.durable.result import Run
from rabbet.flow.render import Plan, plan
from rabbet.runtime.agents_in_tools import tools_with_agents
from rabbet.runtime.catalogue import find_flow
from rabbet.runtime.dry.run import DryRun, dry_run
from rabbet.runtime.flow_input import checked_input
from rabbet.runtime.launch import create, launch, prepare
from rabbet.runtime.programs import FlowFiles
from rabbet.runtime.reuse.earlier import Earlier
from rabbet.store.facts import Launched
from rabbet.values import example
from rabbet.values.types import ValueType


class Flow(FlowFiles):
    """A flow file that has passed its checks. Get one from `load_flow`.

    Args:
        checked: The flow, with its names resolved and its types known.
        snapshot: The text of the files that it was read from.
    """

    @property
    def description(self) -> str:
        return self.checked.description

    @property
    def input(self) -> ValueType:
        return self.checked.input

    @property
    def output(self) -> ValueType | None:
        return self.checked.output

    async def run(self, input: Any, *, deps: Any = None, **options: Unpack[RunOptions]) -> Run:
        """Run the flow as far as it can go. A failure is a value: see `Run.ok` and `Run.error`.

        Args:
            input: A value of the flow's input type.
            deps: Whatever the tools need, as `context.deps`. They are not stored, so a resume
                must be given them again.
            model: The model for every agent, whatever the files say: a name, or a `Model`.
            ask: Who answers questions and approvals: a function of the `Question`; "park", for a
                later `answer`; or "default", which means that nobody is there.
            approver: A function of the `PendingCall` that approves or denies it, before `ask`.
            timeout: Seconds for each agent turn.
            max_tokens: The run's budget in tokens, in place of the flow's.
            max_usd: The run's budget in dollars, in place of the flow's.
            tags: Strings that are stored with the run and can be searched, such as its user.
            run_id: An id of your own. If a run has it already, with the same input, this joins it.
            store: A file's path or a `postgresql://` URL. By default RABBET_STORE, or the user's.
            tree: The working tree. By default, the working directory.
            sandbox: `True` or a `Sandbox`, to confine `bash` and `check` scripts for the whole run.
            observer: A function that hears the run's events.
            engine: A `rabbet.temporal.Temporal`, to run it on workers and not in this process.

        Raises:
            FlowFaults: Something is known to be wrong at launch. Nothing has been stored.
        """
        session = await launch(self, input, {**options, "deps": deps})
        return await session.run()

    def run_sync(self, input: Any, *, deps: Any = None, **options: Unpack[RunOptions]) -> Run:
        """`run`, for code that is not async.

        Args:
            input: A value of the flow's input type.
            deps: Whatever the tools need.
            **options: As for `run`.
        """
        return block_on(self.run(input, deps=deps, **options))

    def dry_run(
        self, input: Any = None, *, script: Mapping[str, Any] | str | Path | None = None
    ) -> DryRun:
        """Walk it with no model, tool, script or git. What is not given is made up.

        Args:
            input: A value of the flow's input type.
            script: The answers of the nodes, or the path of a YAML or JSON file that has them.
        """
        input = example(self.input) if input is None else checked_input(self.checked, input)
        return dry_run(self.checked, input, script)

    def plan(self, *, timeout: float | None = None) -> Plan:
        """Its worst case in turns, model calls and time.

        Args:
            timeout: Seconds for each agent turn, as `run` would be given.
        """
        return plan(self.checked, timeout=timeout, with_agents=tools_with_agents(self.snapshot))

    async def prepare(
        self, input: Any, *, deps: Any = None, **options: Unpack[RunOptions]
    ) -> tuple[Launched, RunConfig]:
        """Make the checks that `run` makes at launch, and run nothing. `start` takes the result.

        Args:
            input: A value of the flow's input type.
            deps: Whatever the tools need.
            **options: As for `run`.
        """
        return await prepare(self, input, {**options, "deps": deps})

    async def start(
        self,
        launched: Launched,
        hooks: RunConfig,
        options: RunOptions,
        earlier: Earlier | None = None,
    ) -> Run:
        """Run what `prepare` gave.

        Args:
            launched: The first of the two values that `prepare` gave.
            hooks: The second.
            options: The keywords of `run`. Its `run_id`, `store`, `observer` and `engine` are used.
            earlier: A run whose unchanged visits are reused. `rerun` is the way to ask for that.
        """
        given = {name: options.get(name) for name in ("store", "observer", "engine")}
        hooks = replace(hooks, **{name: new for name, new in given.items() if new is not None})
        if earlier:
            launched = replace(launched, rerun_of=earlier.run, rerun_from=earlier.start)
        return await (await create(self, launched, hooks, options.get("run_id"))).run()

    def __repr__(self) -> str:
        return f"Flow({self.name!r})"


def load_flow(name_or_path: str | Path) -> Flow:
    """Read and check a flow.

    Args:
        name_or_path: The name of a flow in one of the roots, or the path of its file.

    Raises:
        FlowFaults: It has every fault that was found.
    """
    return Flow(*find_flow(name_or_path))
