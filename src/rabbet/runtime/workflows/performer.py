"""Performing what a workflow asks for: steps, agents' turns, flows, questions and timers."""

import time
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from rabbet.agent import AgentError
from rabbet.agent.facts import Prompted, spend_of
from rabbet.agent.loop import retry_prompt
from rabbet.agent.result import Account, Result
from rabbet.agent.turn import Turn
from rabbet.durable.nested import drive_nested
from rabbet.durable.program import RunContext
from rabbet.durable.scope import Scope
from rabbet.durable.walk import Failed, Ok
from rabbet.flow.check import check_snapshot
from rabbet.flow.faults import FlowFaults
from rabbet.flow.survey import sandbox_of, uses_copies
from rabbet.models import UserMessage
from rabbet.runtime.files import RunFiles
from rabbet.runtime.perform.performer import LivePerformer
from rabbet.runtime.perform.team import Team
from rabbet.runtime.perform.turns import perform_turn
from rabbet.runtime.preflight import check_launch
from rabbet.runtime.replay import replay
from rabbet.runtime.workflows.reuse import EarlierCalls
from rabbet.runtime.workflows.steps import perform_step
from rabbet.runtime.workflows.visits import (
    AskRequest,
    FlowRequest,
    PromptRequest,
    Request,
    StepRequest,
    TimerRequest,
)
from rabbet.store import Store
from rabbet.store.facts import Launched
from rabbet.tools import SUBMIT_TOOL


class WorkflowPerformer:
    def __init__(self, context: RunContext, earlier: EarlierCalls | None = None) -> None:
        self._context = context
        self._earlier = earlier or EarlierCalls(context)

    async def perform(self, request: Request) -> Ok | Failed:
        self._context.log.check()
        outcome: Ok | Failed | None = await self._earlier.reuse(request)
        if outcome is None:
            try:
                outcome = await self._perform(request)
            except AgentError as error:  # An agent inside a step has spent the budget.
                outcome = Failed(error.kind, error.message)
        data = {
            "at": time.time(),
            "code": self._earlier.code_of(request),
            "home": request.continues,
        }
        return replace(outcome, data=outcome.data | {k: v for k, v in data.items() if v})

    async def _perform(self, request: Request) -> Ok | Failed:
        context = self._context
        scope = context.scope(request, Path(context.config.saved.tree))
        match request:
            case StepRequest():
                return await perform_step(request, scope)
            case PromptRequest():
                return await self._prompt(request, replace(scope, key=request.home))
            case FlowRequest():
                return await self._run_flow(request)
            case AskRequest():
                said = await context.waits(request).ask(request.question, request.timeout)
                return Failed("stopped", "the question was declined") if said == Ok() else said
            case _:
                assert isinstance(request, TimerRequest)
                await context.waits(request).sleep_until(request.due, request.name == "timeout")
                return Ok()

    async def _prompt(self, request: PromptRequest, scope: Scope) -> Ok | Failed:
        config, log, agent, asked = (
            self._context.config,
            self._context.log,
            request.agent,
            request.job,
        )
        known = await log.recall(request.home)
        turn = Turn(known)
        if request.after and request.after.kind == "schema" and turn.latest:
            answer_tool = None if agent.output_of(turn.agent) is None else SUBMIT_TOOL
            told = UserMessage(retry_prompt("schema", request.after.message, answer_tool))
            is_unchecked = turn.latest.replied.awaits_check and not turn.checked
            if not turn.has_open_calls and (is_unchecked or not turn.accepted):
                known.append(Prompted(request.home, turn.agent, turn.prompts[0].model, told))
                await log.write(known[-1:])
        assert isinstance(log.journal, Store)
        job = replace(
            asked,
            outer=replace(
                scope,
                deps=scope.deps if asked.outer.deps is None else asked.outer.deps,
                approver=asked.outer.approver or scope.approver,
                tree=asked.outer.tree or scope.tree,
                tags={**scope.tags, **asked.outer.tags},
                sandbox=scope.sandbox or asked.outer.sandbox,
            ),
            model=config.model or config.saved.model or asked.model or config.saved.default_model,
            conversations=agent.own_conversations or log.journal.conversations,
            known=known,
            overrides_model=asked.overrides_model or bool(config.model or config.saved.model),
        )
        outcome = await perform_turn(agent, job, config.saved.timeout, describe=_described)
        # Asking the same again goes on with this turn, so that its tools' work is not repeated.
        return replace(outcome, unfinished=True) if isinstance(outcome, Failed) else outcome

    async def _run_flow(self, request: FlowRequest) -> Ok | Failed:
        context, config = self._context, self._context.config
        if request.model and not (config.model or config.saved.model):
            config = config.with_model(request.model)
        context = context.with_config(config)

        async def launch() -> Launched:
            flow, saved = request.flow, replace(config.saved, temporal=None)
            if uses_copies(flow.checked):
                why = "a flow with `copies` cannot be called from a workflow: run it by itself"
                raise FlowFaults([flow.checked.input_place.fault("copies-needed", why)])
            launched, files = await check_launch(
                flow.checked, flow.snapshot, request.input, saved, config.model
            )
            await RunFiles(context.log.journal, context.log.run).keep(files)
            return launched

        def prepare(facts: list[Any]) -> tuple[Any, LivePerformer]:
            snapshot, saved = facts[0].snapshot, config.saved
            team = Team(
                replace(snapshot, roots=request.flow.snapshot.roots),
                saved.default_model,
                Path(saved.tree),
            )
            flow = check_snapshot(snapshot)
            inner = context.with_config(config.with_sandbox(sandbox_of(flow)))
            return replay(flow, facts), LivePerformer(inner, team, request.input)

        try:
            ending, prefix = await drive_nested(context, request.key, request.home, launch, prepare)
        except FlowFaults as faults:
            return Failed("unavailable", str(faults), data={"is_fatal": True})
        paid = await context.log.journal.read_under(context.log.run, prefix)
        data = {"spend": msgspec.to_builtins(spend_of(entry.fact for entry in paid))}
        if (origin := ending.origin) is None:
            return Ok(ending.output, data)
        data["path"] = origin.path
        return Failed(origin.error.kind, origin.error.message, unfinished=True, data=data)


def _described(account: Account) -> dict[str, Any]:
    """What the workflow needs to make the `Result` or the `AgentError` again, in any process."""
    turn, spend = account.record
    data = {"turn": msgspec.to_builtins(turn.facts), "spend": msgspec.to_builtins(spend)}
    return data | ({"finish_reason": account.finish_reason} if isinstance(account, Result) else {})
