"""Making an `agent` node's visit into a turn: its agent, its prompt and its conversation so far."""

from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from rabbet.agent.checks import check_input
from rabbet.agent.definition import AgentDefinition
from rabbet.agent.facts import Prompted
from rabbet.agent.runner import Job, TurnRunner
from rabbet.agent.turn import Turn
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey
from rabbet.durable.log import RunLog
from rabbet.durable.scope import Scope
from rabbet.durable.walk import Failed
from rabbet.flow.walk.ledger import VERDICT, VERDICT_DESCRIPTION, VERDICT_TOOL, unexplained
from rabbet.flow.walk.visits import AgentVisit
from rabbet.models import Message, Model, name_of
from rabbet.models.levels import split_level
from rabbet.models.model import TRANSFER_PREFIX
from rabbet.models.own_settings import settings_digest
from rabbet.runtime.files import RunFiles
from rabbet.runtime.perform.attachments import (
    Unreadable,
    opening_message,
    with_contents,
    without_contents,
)
from rabbet.runtime.perform.team import Team
from rabbet.runtime.perform.turns import History
from rabbet.tools import SUBMIT_TOOL, SubmitTool, submit_tool
from rabbet.values.classes import shape_with_classes
from rabbet.values.types import has_class

CACHED_CONVERSATIONS = 16


class AgentVisits:
    def __init__(self, team: Team, log: RunLog, files: RunFiles) -> None:
        self._files = files
        self._team = team
        self._log = log
        self._histories: dict[tuple[str, ...], list[Message]] = {}
        """By the keys of their turns, so that a conversation's next turn reads only one more."""

    async def prepare(
        self, visit: AgentVisit, forced: str | Model | None, scope: Scope
    ) -> tuple[AgentDefinition, Job, float, History | None] | Failed:
        """The arguments of `perform_turn`. `forced` is the run's own model."""
        model = forced or visit.model
        known = await with_contents(await self._log.recall(visit.key), self._files)
        opening = next((fact for fact in known if isinstance(fact, Prompted)), None)
        named = self._team.model_of(visit.agent, model)
        chosen = named if forced else _as_node_thinks(named, visit)
        # With nothing written, a resume on a larger budget words the prompt afresh.
        if opening is None and scope.meter and (spent := scope.meter.exhausted()):
            return Failed("budget", spent)
        try:
            agent = self._team.agent(visit.agent, model, sandboxed=bool(scope.sandbox))
            collector = _collector(visit, self._team)
        except LookupError as missing:
            return Failed("unavailable", str(missing))
        await self._adjust(agent, visit)
        if opening is None:
            # In a `memory`, an earlier turn may have handed off to one with checks of its own.
            earlier = await self._turns(visit.earlier) if agent.handoffs and visit.earlier else []
            messages = [message for turn in earlier for message in turn.messages]
            try:
                message = await opening_message(visit.prompt, self._files)
            except Unreadable as unreadable:
                return Failed("unavailable", str(unreadable))
            checked = await check_input(agent, message, scope, messages)
            if failure := checked.failure:
                await self._log.write(checked.used)
                return Failed(failure.kind, failure.message)
            # It is written before all that a node retries, since the next attempt builds on it.
            opening = Prompted(
                visit.key,
                visit.agent,
                name_of(named),
                checked.message,
                visit.after,
                checked_by=checked.checked_by,
                model_settings=settings_digest(named, *agent.failover),
            )
            await self._log.write([without_contents(opening, visit.prompt), *checked.used])
            known += [opening, *checked.used]
        job = Job(
            message=opening.message,
            outer=scope,
            model=chosen,
            collector=collector,
            known=known,
            overrides_model=model is not None,
        )
        history = partial(self._history, visit.earlier, agent, job) if visit.earlier else None
        return agent, job, visit.timeout, history

    async def _adjust(self, agent: AgentDefinition, visit: AgentVisit) -> None:
        """Give the agent, and those that it may hand off to, what this visit changes in them."""
        has_called = False
        if any(each._must_call_tool for each in agent.team):
            # A retry goes on from the earlier attempts, so a call in one of those counts.
            attempts = [key for key in visit.earlier if VisitKey.parse(key).path == visit.path]
            has_called = any(map(_has_used_a_tool, await self._turns(attempts)))
        for each in agent.team:
            each.settings = replace(each.settings, **visit.settings)
            each.model = each.model and _as_node_thinks(each.model, visit)
            each._must_call_tool &= not has_called

    async def _turns(self, keys: Sequence[str]) -> list[Turn]:
        entries = await self._log.journal.read_keys(self._log.run, keys) if keys else []
        return turns_of(keys, await with_contents((entry.fact for entry in entries), self._files))

    async def _history(
        self, keys: tuple[str, ...], agent: AgentDefinition, job: Job, scope: Scope
    ) -> list[Message]:
        """A call that an earlier turn was cut off in gets its result first.

        A model that was only told of the cut would make the call again, under a new key.
        """
        cached = self._histories.pop(keys[:-1], None)
        messages, unread = (list(cached), keys[-1:]) if cached else ([], keys)
        for key, turn in zip(unread, await self._turns(unread), strict=True):
            if turn.cut_off_calls:
                outer = replace(scope, key=key)
                earlier = replace(job, outer=outer, known=turn.facts, earlier=messages)
                turn = await TurnRunner(agent, earlier).finish_cut_off_calls()
            messages += turn.messages
        self._histories[keys] = messages
        if len(self._histories) > CACHED_CONVERSATIONS:
            del self._histories[next(iter(self._histories))]
        return messages


def turns_of(keys: Sequence[str], facts: Iterable[Fact]) -> list[Turn]:
    by_key: dict[str, list[Fact]] = {key: [] for key in keys}
    for fact in facts:
        by_key.get(fact.key, []).append(fact)
    return [Turn(by_key[key]) for key in keys]


def _as_node_thinks(model: str | Model, visit: AgentVisit) -> str | Model:
    """A node's `thinking` comes before a level in a model's name, unless the run gave that name."""
    gives_way = "reasoning" in visit.settings and isinstance(model, str)
    return split_level(name_of(model))[0] if gives_way else model


def _has_used_a_tool(turn: Turn) -> bool:
    ran = {call.name for step in turn.steps for call in step.tool_calls if call.started}
    answers = (SUBMIT_TOOL, VERDICT_TOOL)
    return turn.has_called({n for n in ran if not (n in answers or n.startswith(TRANSFER_PREFIX))})


def _collector(visit: AgentVisit, team: Team) -> SubmitTool | None:
    if visit.ledger is not None:
        return submit_tool(
            VERDICT, name=VERDICT_TOOL, description=VERDICT_DESCRIPTION, check=unexplained
        )
    if visit.output and has_class(visit.output):
        return submit_tool(shape_with_classes(visit.output, lambda c: team.python_class(c.name)))
    return None if visit.output is None else submit_tool(visit.output)
