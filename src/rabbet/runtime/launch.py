"""Starting a run of any program, or joining the run that has its id already."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.agent.definition import AgentDefinition
from rabbet.agent.facts import spend_of
from rabbet.arguments import check_options
from rabbet.durable.importing import refuse_while_importing
from rabbet.durable.inside import is_in_workflow
from rabbet.durable.journal import Fact
from rabbet.durable.live import LiveText
from rabbet.durable.log import RunLog
from rabbet.durable.options import AgentRunOptions, RunConfig, RunOptions
from rabbet.durable.result import Run
from rabbet.durable.scope import current_scope
from rabbet.durable.session import RunSession
from rabbet.events import new_run_id
from rabbet.runtime.programs import FlowFiles, FlowProgram, PythonProgram, Source, program_of
from rabbet.runtime.programs.agent import prepare_agent, with_input_checked
from rabbet.runtime.programs.flow import prepare_flow
from rabbet.runtime.programs.workflow import prepare_workflow
from rabbet.runtime.takeover import StoredRun, go_on
from rabbet.runtime.workflows.definition import WorkflowDefinition
from rabbet.runtime.workflows.inner_programs import InnerRun
from rabbet.runtime.workflows.inner_programs import turn_in_workflow as turn_in_workflow
from rabbet.sandbox import combined
from rabbet.store import RunHeld, open_store
from rabbet.store.errors import RunExists
from rabbet.store.facts import Launched
from rabbet.store.watcher import POLL_SECONDS
from rabbet.workspace import require_sandbox


class JoinedRun(Struct):
    """A run that was launched before under the same id. `run` gives how it ends or waits."""

    stored: StoredRun
    given: Mapping[str, Any]

    async def run(self) -> Run:
        store, id, given = self.stored.store, self.stored.id, self.given
        has_person = callable(given.get("ask")) or given.get("approver")
        while True:
            is_waiting = (await store.summary(id)).status == "waiting"
            if is_waiting and not (has_person or (await store.prospects(id))[0]):
                return await self.stored.result(given["program"])
            with suppress(RunHeld):
                return await go_on(self.stored, given, unless_over=True)
            await asyncio.sleep(POLL_SECONDS)


async def launch(
    source: Source,
    input: Any,
    given: Mapping[str, Any],
    live: LiveText | None = None,
    *,
    rerun_of: str | None = None,
    start: str | None = None,
) -> RunSession | JoinedRun | InnerRun:
    """Check and store a new run. `given` are the keywords of `Flow.run` or `Agent.run`.

    `rerun_of` is a run of the same input, whose unchanged visits are reused, but for `start`.
    """
    if is_in_workflow():
        return InnerRun(source, input, given)
    if (outer := current_scope.get()) and outer.model:
        given = {**given, "model": outer.model}
    launched, config = await prepare(source, input, given, live)
    if rerun_of:
        earlier = await StoredRun.find(open_store(config.store), rerun_of)
        launched = as_rerun(launched, earlier, start)
    run, used = given.get("run_id") or new_run_id(), list[Fact]()
    if isinstance(source, AgentDefinition) and (source.middleware or source.handoffs):
        launched, used = await with_input_checked(source, launched, config, run)
    try:
        return await create(source, launched, config, run, used)
    except RunExists as exists:
        store = open_store(config.store)
        first = (await store.read_page(run))[0].fact
        if not isinstance(first, Launched) or _request(first) != _request(launched):
            cure = "only the same program, input, conversation, tags and sandbox can join it"
            raise RunExists(f"{exists} ({cure})") from None
        again = {**given, "program": source, "live": live}
        return JoinedRun(await StoredRun.find(store, run), again)


def as_rerun(launched: Launched, earlier: StoredRun, start: str | None = None) -> Launched:
    if launched.workflow and earlier.launched.workflow:
        # The calls that are reused have the earlier run's ids in their results.
        seed = earlier.launched.workflow.seed
        launched = replace(launched, workflow=replace(launched.workflow, seed=seed))
    return replace(launched, rerun_of=earlier.id, rerun_from=start)


async def prepare(
    source: Source, input: Any, given: Mapping[str, Any], live: LiveText | None = None
) -> tuple[Launched, RunConfig]:
    refuse_while_importing()
    outer = current_scope.get()
    own = None if isinstance(source, WorkflowDefinition) else source.sandbox
    asked = combined(given.get("sandbox"), own)
    sandbox = (outer and outer.sandbox) or asked  # A run that a tool starts sees no more than it.
    launched, config = await _prepare(source, input, {**given, "sandbox": sandbox}, live)
    if not config.engine:  # Each worker looks for its own.
        require_sandbox(sandbox, Path(config.saved.tree))
    return launched, config


async def _prepare(
    source: Source, input: Any, given: Mapping[str, Any], live: LiveText | None
) -> tuple[Launched, RunConfig]:
    if isinstance(source, AgentDefinition):
        check_options(given, AgentRunOptions, "deps")
        return await prepare_agent(source, input, {**given, "live": live})
    check_options(given, RunOptions, "deps")
    if isinstance(source, WorkflowDefinition):
        return await prepare_workflow(source, input, {**given, "live": live})
    return await prepare_flow(source, input, {**given, "live": live})


async def create(
    source: Source,
    launched: Launched,
    config: RunConfig,
    run: str | None,
    used: Sequence[Fact] = (),
) -> RunSession:
    """`used` is what the checks of the input cost."""
    store, run = open_store(config.store), run or new_run_id()
    program = program_of(store, run, launched, source)
    if isinstance(program, FlowProgram) and isinstance(source, FlowFiles):
        program.flow = source.checked  # It has just been checked.
    walk = program.walk([launched])  # A workflow's function starts only when it is driven.
    log = RunLog(store, await store.create(run, launched, used, config.files), is_new=not used)
    if config.live:
        config.live.advance(1 + len(used), [launched, *used])
    config = replace(config, files={}) if config.files else config
    if isinstance(program, PythonProgram):
        program.remember()
    return RunSession(program=program, config=config, log=log, walk=walk, spent=spend_of(used))


def _request(launched: Launched) -> tuple[object, ...]:
    """What was asked for, as against how it is to be run."""
    agent = launched.agent and (launched.agent.conversation, launched.agent.media)
    return (
        launched.name,
        launched.input if launched.given is None else launched.given,
        launched.options.tags,
        agent,
        bool(launched.options.sandbox),
    )
