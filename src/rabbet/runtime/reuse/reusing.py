"""A `Performer` that answers from an earlier run wherever the same visit would be made again."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from rabbet.agent.facts import HandedOff, Prompted, TurnFact
from rabbet.agent.turn import Turn
from rabbet.durable.call_results import explain, storable
from rabbet.durable.facts import Reused, VisitDone
from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.durable.log import RunLog
from rabbet.durable.program import Outcome
from rabbet.events import ToolCall
from rabbet.flow.faults import Place
from rabbet.flow.nodes import AgentSpec, team_of
from rabbet.flow.snapshot import Signature
from rabbet.flow.walk import Visit
from rabbet.flow.walk.ledger import VERDICT_TOOL
from rabbet.flow.walk.visits import AgentVisit, AskVisit, ToolVisit, WaitVisit
from rabbet.models import Message, name_of
from rabbet.models.model import TRANSFER_PREFIX
from rabbet.models.own_settings import settings_digest
from rabbet.runtime.perform.agents import turns_of
from rabbet.runtime.perform.performer import LivePerformer
from rabbet.runtime.perform.team import Team
from rabbet.runtime.perform.tree import READERS, WRITERS
from rabbet.runtime.reuse.copying import copy_turns
from rabbet.runtime.reuse.dependents import is_forced
from rabbet.runtime.reuse.earlier import Done, Earlier, Reusable
from rabbet.tools import SUBMIT_TOOL, Context, Tool
from rabbet.values.types import TEXT, TextType


class Reusing:
    def __init__(self, live: LivePerformer, earlier: Earlier, log: RunLog) -> None:
        self._live = live
        self._earlier = earlier
        self._earlier_team = Team(earlier.snapshot)
        self._log = log
        self._is_redoing = False
        self._unused: dict[bytes, dict[str, Done]] = defaultdict(dict)
        for done in earlier.done:
            self._unused[_asked(done.first)][done.first.path] = done

    async def perform(self, visit: Visit) -> Outcome:
        if not isinstance(visit, Reusable) or not (done := await self._match(visit)):
            return await self._live.perform(visit)
        after = visit.after if isinstance(visit, AgentVisit) else None
        reused = Reused(visit.key, self._earlier.run, done.key, done.spend)
        await self._live.files.copy_from(self._earlier.run, done.outcome.value)
        await self._log.write([*copy_turns(done.facts, visit.key, after), reused])
        return done.outcome

    async def _match(self, visit: Reusable) -> Done | None:
        start = self._earlier.start
        if (start and is_forced(visit.path, start)) or await self._log.recall(visit.key):
            return None
        # The same path comes first. Failing that, a map's item may have moved in its list.
        alike = self._unused.get(_asked(visit), {})
        iterations = VisitPath(visit.path).iterations
        moved = (path for path in alike if VisitPath(path).iterations == iterations)
        path = visit.path if visit.path in alike else next(moved, None)
        if path and await self._is_unchanged(visit, done := alike.pop(path)):
            return done
        return None

    async def _is_unchanged(self, visit: Reusable, done: Done) -> bool:
        if isinstance(visit, AskVisit):
            return True
        if isinstance(visit, WaitVisit):
            return not await self._has_redone()
        if isinstance(visit, ToolVisit):
            return not self._may_write(visit, {visit.tool}) and self._same_tool(visit.tool)
        assert isinstance(done.first, AgentVisit)
        model = name_of(self._live.team.model_of(visit.agent, self._live.model or visit.model))
        entries = await self._log.journal.read_keys(self._log.run, visit.earlier)
        history = _messages(turns_of(visit.earlier, (entry.fact for entry in entries)))
        keys_then = done.first.earlier
        earlier_history = _messages(turns_of(keys_then, self._earlier.facts_of(keys_then)))
        return (
            model == next(fact.model for fact in done.facts if isinstance(fact, Prompted))
            and all(map(self._same_team, {visit.agent, *done.delegates}))
            and all(self._same_model(f, visit) for f in done.facts if isinstance(f, HandedOff))
            and self._same_model_settings(visit, done)
            and history == earlier_history
            and await self._same_tree(visit, done)
        )

    async def _has_redone(self) -> bool:
        """Whether a visit has been made again. A wait may be there to follow it, and so is too."""
        if not self._is_redoing:
            entries = await self._log.journal.read_kinds(self._log.run, [VisitDone, Reused])
            made = {entry.fact.key for entry in entries if isinstance(entry.fact, VisitDone)}
            made -= {entry.fact.key for entry in entries if isinstance(entry.fact, Reused)}
            self._is_redoing = any(not VisitKey.parse(key).path.chore for key in made)
        return self._is_redoing

    def _same_model_settings(self, visit: AgentVisit, done: Done) -> bool:
        """Whether the models of the agent and its delegates have the own settings that they had."""
        team, given = self._live.team, self._live.model or visit.model
        prompts = [fact for fact in done.facts if isinstance(fact, Prompted)]
        openings = {fact.key: fact for fact in reversed(prompts)}
        return all(
            opening.model_settings
            == settings_digest(team.model_of(name, given), *team.spec(name).failover)
            for opening in openings.values()
            if (name := opening.agent) in team.names
        )

    def _same_tool(self, name: str) -> bool:
        now, then = self._live.team.snapshot.tools, self._earlier.snapshot.tools
        return _without_schemas(now.get(name)) == _without_schemas(then.get(name))

    def _same_middleware(self, name: str) -> bool:
        now = self._live.team.snapshot.middleware[name]
        return now == self._earlier.snapshot.middleware[name] and not now.uses_tree

    def _same_model(self, handoff: HandedOff, visit: AgentVisit) -> bool:
        """An agent with no model of its own has another's, which is compared in its turn."""
        team = self._live.team
        if handoff.agent not in team.names:
            return True
        spec = team.spec(handoff.agent)
        model = self._live.model or visit.model or spec.model or handoff.model
        settings = settings_digest(model, *spec.failover)
        return (name_of(model), settings) == (handoff.model, handoff.model_settings)

    def _same_team(self, name: str) -> bool:
        """One that was not handed off to counts too, since the model was told of it."""
        if name not in self._earlier_team.names:
            return True  # An agent that a Python tool made is part of that tool's definition.
        return all(map(self._same_agent, team_of(name, self._earlier_team.spec)))

    def _same_agent(self, name: str) -> bool:
        team = self._live.team
        if name not in team.names:
            return False
        now, then = team.spec(name), self._earlier_team.spec(name)
        return (
            _unplaced(now) == _unplaced(then)
            and all(map(self._same_tool, now.tools))
            and all(map(self._same_middleware, now.middleware))
        )

    def _may_write(self, visit: Reusable, called: set[str]) -> bool:
        """In a copy, any tool that we cannot see into is taken to be there to write."""
        signatures = self._earlier.snapshot.tools
        unseen = called - READERS - {SUBMIT_TOOL, VERDICT_TOOL, "subagent"}
        unseen = {name for name in unseen if not name.startswith(TRANSFER_PREFIX)}
        return bool(unseen if visit.copy else called & WRITERS) or any(
            signatures[name].uses_tree for name in called & signatures.keys()
        )

    async def _same_tree(self, visit: AgentVisit, done: Done) -> bool:
        if self._may_write(visit, done.tools_called):
            return False
        if not done.tools_called & READERS:
            return True
        tree = self._live.tree
        if done.tree_read != await tree.state(visit.copy):
            return False
        # Git does not see ignored files, skills or a tree outside a repository, so look again.
        team, context = self._live.team, Context(None, "", "", await tree.folder(visit.copy))
        for agent, call in _reads(done):
            tools = team.agent(agent).tools if agent in team.names else ()
            reader = next((tool for tool in tools if tool.name == call.name), None)
            if not (reader and await _result(reader, call.args, context) == call.result):
                return False
        return True


def _messages(turns: list[Turn]) -> list[Message]:
    return [message for turn in turns for message in turn.messages]


def _reads(done: Done) -> Iterator[tuple[str, ToolCall]]:
    """Each call of a built-in reader that ran, with the agent that made it."""
    turns: dict[str, Turn] = defaultdict(Turn)
    for fact in done.facts:
        if isinstance(fact, TurnFact):
            turns[fact.key].apply(fact)
    for turn in turns.values():
        for exchange, step in zip(turn.exchanges, turn.steps, strict=True):
            yield from (
                (exchange.agent, c) for c in step.tool_calls if c.name in READERS and c.started
            )


async def _result(tool: Tool, args: dict[str, Any], context: Context[None]) -> Any:
    try:
        return storable(tool.name, await tool.call(args, context))
    except Exception as error:
        return explain(error)


def _without_schemas(signature: Signature | None) -> Signature | None:
    """Older snapshots do not have the JSON Schemas, and their tools have not changed for that."""
    if signature is None:
        return None
    parameters = {name: replace(each, schema=None) for name, each in signature.parameters.items()}
    returns = TEXT if signature.returns_json else signature.returns
    return replace(signature, parameters=parameters, returns=returns, exact=None)


def _unplaced(spec: AgentSpec) -> AgentSpec:
    return replace(spec, model_place=Place(), failover_place=Place(), compact_place=Place())


def _asked(visit: Reusable) -> bytes:
    """What a visit asks for, apart from where and when."""
    match visit:
        case AgentVisit():
            what: object = (visit.agent, visit.prompt, visit.output, visit.ledger is None)
            what = (what, visit.settings)
        case ToolVisit():
            output = TEXT if isinstance(visit.output, TextType) else visit.output
            what = (visit.tool, visit.args, output)
        case AskVisit():
            what = (visit.question, visit.items)
        case WaitVisit():
            what = visit.seconds
    return msgspec.json.encode((VisitPath(visit.path).address, what))
