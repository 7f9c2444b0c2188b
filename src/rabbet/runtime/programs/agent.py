"""A Python agent as a program: a walk of one visit, which is one turn."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, get_args

from msgspec.structs import replace

from rabbet.agent.checks import CheckedInput, check_input
from rabbet.agent.conversations import one_turn_at_a_time
from rabbet.agent.definition import AgentDefinition
from rabbet.agent.facts import Prompted, spend_of
from rabbet.agent.handoffs import check_handoffs
from rabbet.agent.inputs import earlier_messages, user_message
from rabbet.agent.loop import retry_prompt
from rabbet.agent.middleware import concealed
from rabbet.agent.runner import Job, unpriced_message
from rabbet.agent.turn import Turn
from rabbet.agent.typed import typed_output
from rabbet.durable.budget import Budget, Meter
from rabbet.durable.facts import Reused, VisitDone, Wait
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.durable.log import RunLog
from rabbet.durable.options import RunConfig
from rabbet.durable.program import Performer, RunContext
from rabbet.durable.result import Run
from rabbet.durable.scope import Scope, current_scope
from rabbet.durable.walk import Failed, Ok, Walk
from rabbet.errors import Refused, StoreError
from rabbet.flow.walk import SEMANTICS
from rabbet.models import (
    Model,
    ModelUnavailable,
    UserMessage,
    default_model_name,
    name_of,
    resolve_model,
)
from rabbet.models.own_settings import settings_digest
from rabbet.runtime.code_digest import code_digest, works_in_tree
from rabbet.runtime.perform.turns import perform_turn
from rabbet.runtime.preflight import check_models_on_engine
from rabbet.runtime.programs.agent_walk import AgentWalk, TurnVisit, turn_key
from rabbet.runtime.programs.python import PythonProgram
from rabbet.runtime.programs.references import reference_to
from rabbet.runtime.reuse.copying import copy_turns
from rabbet.store import Store, open_store
from rabbet.store.facts import AgentLaunch, Launched
from rabbet.tools import SUBMIT_TOOL, Tool, submit_tool
from rabbet.tools.client import checked_specs
from rabbet.values import as_json


async def prepare_agent(
    agent: AgentDefinition, text: str, given: Mapping[str, Any]
) -> tuple[Launched, RunConfig]:
    """Check a launch, and give its first fact and its options. Raises `Refused`."""
    check_handoffs(agent)
    message, config = user_message(text, given), RunConfig.for_launch(given)
    if config.engine:
        config = await _accepted_by_engine(agent, config, given.get("conversation"))
    else:
        _check_model(agent, config)
        if _needs_deps(agent) and config.deps is None:
            raise Refused(
                f"{agent.name} has a `deps_type`, and was given no `deps`: pass `deps=`, or on the "
                "command line `--deps FILE.py:NAME`"
            )
    launch = AgentLaunch(
        name=agent.name,
        reference=reference_to(agent, agent.made_in),
        digest=code_digest(agent),
        conversation=given.get("conversation"),
        media=message.media,
        history=tuple(concealed(agent.middleware, each) for each in earlier_messages(given)),
        client_tools=checked_specs(given.get("client_tools", ())),
    )
    return Launched("", None, as_json(text), config.saved, SEMANTICS, agent=launch), config


async def with_input_checked(
    agent: AgentDefinition, launched: Launched, config: RunConfig, run: str
) -> tuple[Launched, list[Fact]]:
    """The launch as its middleware lets it be stored, and the facts of what the checks cost."""
    launch, saved, outer = launched.agent, config.saved, current_scope.get() or Scope()
    assert launch is not None
    scope = Scope(
        runs=(*outer.runs, run),
        key=turn_key(agent.name),
        meter=Meter(Budget(tokens=saved.max_tokens, usd=saved.max_usd), outer.meter),
        model=outer.model,
        deps=config.deps,
        tags=dict(saved.tags),
        store=open_store(config.store),
        run_tags=saved.tags,
        tree=Path(saved.tree),
        sandbox=saved.sandbox,
        log=_NoLog(),
    )
    kept = agent.own_conversations or open_store(config.store).conversations
    conversation = None if launch.conversation is None else (kept, launch.conversation)
    checked = await check_input(
        agent, UserMessage(launched.input), scope, launch.history, conversation
    )
    launch = replace(launch, checked_by=checked.checked_by, refused=checked.failure)
    if checked.error:
        launch = replace(launch, media=())
    return replace(launched, input=as_json(checked.message.text), agent=launch), [*checked.used]


class _NoLog:
    """The run has no journal yet. A scope with a log has its requests priced at once."""

    async def write(self, facts: Sequence[Fact]) -> None:
        pass


async def _accepted_by_engine(
    agent: AgentDefinition, config: RunConfig, conversation: str | None
) -> RunConfig:
    assert config.engine is not None
    # Turns are taken in the order that their runs are stored, so a launch that connects sooner
    # must not overtake an earlier one.
    async with one_turn_at_a_time(Launched, conversation) if conversation else nullcontext():
        saved = await config.engine.accept(config, uses_tree=works_in_tree(agent))
        # The caller has no reason to pass `deps`, but a worker must know that it needs them.
        has_deps = saved.has_deps or _needs_deps(agent)
        accepted = replace(config, saved=replace(saved, has_deps=has_deps))
        await check_models_on_engine(accepted, [_model_of(agent, accepted), *agent.failover])
    return accepted


def _needs_deps(agent: AgentDefinition) -> bool:
    optional = (None, type(None), Any, object)
    return agent.deps_type not in optional and type(None) not in get_args(agent.deps_type)


def _model_of(agent: AgentDefinition, config: RunConfig) -> str | Model | None:
    return config.model or config.saved.model or agent.model or config.saved.default_model


def _check_model(agent: AgentDefinition, config: RunConfig) -> None:
    try:
        model = resolve_model(_model_of(agent, config), agent.failover)
        in_dollars = config.saved.max_usd is not None or (agent.budget and agent.budget.usd)
        if in_dollars and (names := agent.unpriced(model)):
            raise Refused(unpriced_message(names))
        for target in agent.team[1:]:
            if target.model and not (config.model or config.saved.model):
                resolve_model(target.model, target.failover)
        for each in agent.team:
            if each.compact and each.compact.model:
                resolve_model(each.compact.model)
    except ModelUnavailable as error:
        raise Refused(str(error)) from None


class AgentProgram(PythonProgram):
    kind = "agent"
    source_type = AgentDefinition

    def __init__(self, store: Store, run: str, launched: Launched, source: object) -> None:
        super().__init__(store, run, launched, source)
        assert launched.agent is not None
        self.launch = launched.agent
        self.key = turn_key(self.name)
        self._turn: Turn | None = None

    @property
    def agent(self) -> AgentDefinition:
        agent: AgentDefinition = self.source
        return agent

    def walk(self, facts: Sequence[Fact]) -> Walk:
        return AgentWalk(self.name, facts)

    async def performer(self, context: RunContext) -> Performer:
        return _TurnPerformer(self, context)

    async def check_resume(
        self, config: RunConfig, log: RunLog, walk: Walk
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        if config.saved.temporal:
            return (), ()
        _check_model(self.agent, config)
        if code_digest(self.agent) == self.launch.digest:
            return (), ()
        return (), (f"The code of {self.name} has changed since the launch. The run uses today's.",)

    def keep(self, turn: Turn) -> None:
        """The turn has ended in this process, so `typed` need not read it back."""
        self._turn = turn

    async def typed(self, run: Run) -> Run:
        try:
            turn = self._turn or Turn(
                e.fact for e in await self.store.read_keys(self.run, [self.key])
            )
        except StoreError:
            if run.ok:
                raise
            return run  # Its own error says more.
        run = replace(run, agent=turn.agent or self.name, citations=turn.citations)
        try:
            agent = self.agent if run.ok else None
        except Refused as lost:
            return replace(run, notes=(*run.notes, f"The output is JSON data, because {lost}"))
        if agent is None or all(each.output is None for each in agent.team):
            return run
        output = agent.output_of(turn.agent)
        try:
            return replace(run, output=await typed_output(output, run.output, turn))
        except ValueError:
            return replace(run, notes=(*run.notes, "The output no longer fits the agent's type."))

    async def tool_of(self, wait: Wait) -> Tool | None:
        with suppress(Refused):
            agents = self.agent.reach
            tools = (tool for each in agents if each.name == wait.agent for tool in each.tools)
            return next((tool for tool in tools if tool.name == wait.tool), None)
        return None


class _TurnPerformer:
    def __init__(self, program: AgentProgram, context: RunContext) -> None:
        self._program = program
        self._context = context

    async def perform(self, visit: TurnVisit) -> Ok | Failed:
        program, config, agent = self._program, self._context.config, self._program.agent
        launch, known = program.launch, await self._context.log.recall(visit.key)
        if launch.refused:
            return Failed(launch.refused.kind, launch.refused.message)
        if known:  # With no prompt to write, it may go straight to the model.
            await self._context.log.flush()
        elif reused := await self._reuse(visit):
            return reused
        scope = self._context.scope(visit, Path(config.saved.tree), is_agent=True)
        has_approver = bool(config.approver or config.saved.has_approver)
        if agent.approver and not has_approver:
            scope = replace(scope, approver=agent.approver)
        job = Job(
            message=(message := UserMessage(program.input, launch.media)),
            checked=CheckedInput(message, launch.checked_by),
            overrides_model=bool(scope.model or config.model or config.saved.model),
            overrides_approver=has_approver,
            outer=scope,
            model=_model_of(agent, config),
            collector=None if agent.output is None else submit_tool(agent.output),
            earlier=launch.history,
            client_tools=launch.client_tools,
            conversation=launch.conversation,
            conversations=program.store.conversations.for_turn(
                program.run, visit.key, agent.own_conversations
            ),
            known=[*known, *await self._try_again(known)],
        )
        return await perform_turn(agent, job, config.saved.timeout, on_answer=program.keep)

    async def _try_again(self, known: Sequence[Fact]) -> list[Fact]:
        """If the turn ended with no answer and is now resumed, tell the model what went wrong."""
        marks = [fact for fact in known if isinstance(fact, Prompted | VisitDone)]
        failed = marks[-1].outcome if marks and isinstance(marks[-1], VisitDone) else None
        if not (isinstance(failed, Failed) and failed.kind in ("schema", "provider")):
            return []
        turn = Turn(known)
        if turn.latest is None or turn.has_open_calls:
            return []
        answer_tool = None if self._program.agent.output_of(turn.agent) is None else SUBMIT_TOOL
        told = UserMessage(retry_prompt(failed.kind, failed.message, answer_tool))
        first = turn.prompts[0]
        facts: list[Fact] = [Prompted(first.key, turn.agent, first.model, told)]
        await self._context.log.write(facts)
        return facts

    async def _reuse(self, visit: TurnVisit) -> Ok | None:
        """In a rerun, the earlier run's answer, if nothing that went into it has changed."""
        program, source = self._program, self._program.launched.rerun_of
        if not source or program.launched.rerun_from or works_in_tree(program.agent):
            return None
        facts = [entry.fact for entry in await program.store.read(source)]
        outcomes = [
            fact.outcome for fact in facts if isinstance(fact, VisitDone) and fact.key == visit.key
        ]
        if not (outcomes and isinstance(outcomes[-1], Ok) and isinstance(facts[0], Launched)):
            return None
        opening = next(fact for fact in facts if isinstance(fact, Prompted))
        model = _model_of(program.agent, self._context.config) or default_model_name()
        digest_then = facts[0].agent and facts[0].agent.digest
        if (digest_then, opening.model) != (program.launch.digest, name_of(model)):
            return None
        if opening.model_settings != settings_digest(model, *program.agent.failover):
            return None
        saved = sum((fact.saved for fact in facts if isinstance(fact, Reused)), spend_of(facts))
        turns = [fact for fact in facts if VisitKey.parse(fact.key).visit == visit.key]
        reused = Reused(visit.key, source, visit.key, saved)
        await self._context.log.write([*copy_turns(turns, visit.key), reused])
        return outcomes[-1]
