"""A workflow's rerun: it takes over each call whose arguments and code have not changed."""

import asyncio
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from rabbet.agent.facts import spend_of
from rabbet.durable.facts import NodeLeft, Reused, VisitBegun, VisitDone
from rabbet.durable.journal import Fact
from rabbet.durable.keys import VisitKey, VisitPath
from rabbet.durable.program import RunContext
from rabbet.durable.walk import HALTS, Failed, Ok
from rabbet.flow.nodes import AgentNode, CheckedFlow
from rabbet.flow.survey import placed_nodes, uses_tree
from rabbet.models import Model
from rabbet.models.own_settings import name_with_settings, settings_digest
from rabbet.runtime.code_digest import code_digest, works_in_tree
from rabbet.runtime.reuse.copying import copy_turns
from rabbet.runtime.reuse.dependents import is_forced
from rabbet.runtime.workflows.functions import digest
from rabbet.runtime.workflows.visits import FlowRequest, PromptRequest, Request, StepRequest
from rabbet.runtime.workflows.walk import FunctionWalk


class EarlierOrder:
    """Lets calls go one by one, as they ended in the earlier run, so that each race ends alike."""

    def __init__(self, walk: FunctionWalk, facts: Sequence[Fact]) -> None:
        ends = (fact for fact in facts if isinstance(fact, VisitDone | NodeLeft))
        self._positions = {VisitKey.parse(fact.key).path: at for at, fact in enumerate(ends)}
        self._walk = walk
        self._queue: list[tuple[int, str]] = []
        self._turns: dict[str, asyncio.Event] = {}
        self._add(walk.pending.values())
        walk.on_rest = self._add

    async def turn_of(self, request: Request) -> None:
        if turn := self._turns.get(request.key):
            await turn.wait()

    def leave(self, request: Request) -> None:
        """It is made anew, and the others need not wait for it."""
        self._turns.pop(request.key, None)
        self._add(())

    def _add(self, requests: Iterable[Request]) -> None:
        for request in requests:
            if (position := self._positions.get(VisitPath(request.path))) is not None:
                heapq.heappush(self._queue, (position, request.key))
                self._turns[request.key] = asyncio.Event()
        while self._queue:
            key = self._queue[0][1]
            if key in self._turns and key in self._walk.pending:
                self._turns[key].set()
                return
            self._turns.pop(heapq.heappop(self._queue)[1], None)


class EarlierCalls:
    """With no `run`, nothing is reused, and it only says what a later rerun would compare."""

    def __init__(
        self,
        context: RunContext,
        run: str = "",
        facts: Sequence[Fact] = (),
        start: str | None = None,
        *,
        has_changed: bool = False,
        walk: FunctionWalk | None = None,
    ) -> None:
        self._context = context
        self._run = run
        self._start = start
        self._has_changed = has_changed
        """Whether this run has done anything anew, which a person's earlier answer did not see."""
        self._digests: dict[int, tuple[object, str]] = {}
        self._done: dict[str, tuple[str, Ok | Failed]] = {}
        self._by_path: dict[str, list[Fact]] = defaultdict(list)
        self._order = walk and EarlierOrder(walk, facts)
        failed: dict[str, list[tuple[str, Failed]]] = defaultdict(list)
        for fact in facts:
            path = VisitKey.parse(fact.key).path
            self._by_path[path.partition(":")[0]].append(fact)
            if not isinstance(fact, VisitDone):
                continue
            equal_calls = path.rpartition("#")[0] if "#" in path.rpartition("/")[2] else path
            if isinstance(fact.outcome, Failed):
                failed[equal_calls].append((fact.key, fact.outcome))
                continue
            self._done[path] = fact.key, fact.outcome
            # An attempt before this one must fail again, or the call would take effect twice.
            for key, failure in failed.pop(equal_calls, ()):
                if failure.kind not in HALTS:
                    self._done.setdefault(VisitKey.parse(key).path, (key, failure))
            if home := fact.outcome.data.get("home"):  # That attempt was cancelled, and has none.
                self._done.setdefault(VisitKey.parse(home).path, (fact.key, fact.outcome))

    def code_of(self, request: Request) -> str:
        """A digest of what the call's result depends on, apart from its arguments."""
        match request:
            case StepRequest():
                return self._digest(request.function.function)
            case PromptRequest():
                return digest(self._digest(request.agent), self._model(request.job.model))[:16]
            case FlowRequest():
                files = replace(request.flow.snapshot, format=1)  # An upgrade is not an edit.
                parts = [files, self._model(request.model)]
                if settings := settings_digest(*_models_in(request.flow.checked)):
                    parts.append(settings)
                return digest(*parts)[:16]
        return ""

    def _model(self, own: str | Model | None) -> str | None:
        config = self._context.config
        model = config.model or config.saved.model or own or config.saved.default_model
        return name_with_settings(model) if model else None

    async def reuse(self, request: Request) -> Ok | Failed | None:
        key, outcome = self._done.get(request.path, ("", None))
        if self._order:
            await self._order.turn_of(request)
        if outcome is None or not self._is_unchanged(request, outcome):
            if self._order:
                self._order.leave(request)
            self._has_changed |= request.name != "timeout"
            return None
        home = outcome.data.get("home", key)
        facts = self._by_path[VisitKey.parse(home).path]
        saved = sum((fact.saved for fact in facts if isinstance(fact, Reused)), spend_of(facts))
        turns = [fact for fact in facts if VisitKey.parse(fact.key).visit == home]
        copies = copy_turns(turns, request.key) if isinstance(request, PromptRequest) else []
        await self._context.log.write([*copies, Reused(request.key, self._run, key, saved)])
        return replace(outcome, data={k: v for k, v in outcome.data.items() if k != "home"})

    def _is_unchanged(self, request: Request, outcome: Ok | Failed) -> bool:
        if self._start and is_forced(VisitPath(request.path), self._start):
            return False
        if isinstance(request, PromptRequest) and works_in_tree(request.agent):
            return False
        if isinstance(request, FlowRequest):
            middleware = request.flow.snapshot.middleware.values()
            if uses_tree(request.flow.checked) or any(each.uses_tree for each in middleware):
                return False
        if request.has_effects:
            return bool(outcome.data.get("code") == self.code_of(request))
        return request.name != "timeout" and not self._has_changed

    def _digest(self, code: object) -> str:
        if id(code) not in self._digests:
            if len(self._digests) > 1000:  # Each lambda in a loop is a new function.
                self._digests.clear()
            self._digests[id(code)] = code, code_digest(code)
        return self._digests[id(code)][1]


def has_done_anything_anew(facts: Sequence[Fact]) -> bool:
    """For a rerun that is resumed, from its own facts so far."""
    reused = {fact.key for fact in facts if isinstance(fact, Reused)}
    begun = (fact for fact in facts if isinstance(fact, VisitBegun) and fact.kind != "timer")
    return any(fact.key not in reused for fact in begun)


def _models_in(flow: CheckedFlow) -> Iterator[str | None]:
    """Every model that the flow's files name."""
    for node, setter in placed_nodes(flow):
        if isinstance(node, AgentNode):
            yield node.model or setter.model
    for _, spec in sorted(flow.agents.items()):
        yield from (spec.model, *spec.failover)
