"""Where a node stands: the names that it sees, and what the blocks around it hold for it."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rabbet.flow.conditions import Condition, ConditionFailed
from rabbet.flow.nodes import Address, Value, addresses_in
from rabbet.flow.walk.computed import computed, failed_on, is_absent, value_at
from rabbet.flow.walk.endings import NodeFailed
from rabbet.flow.walk.ledger import Ledger
from rabbet.flow.walk.machine import Conversation, Machine, SetAside, Steps
from rabbet.flow.walk.visits import DiffVisit, Failed, Forgotten, Ok, Visit


class Rules(Struct, frozen=True):
    """What holds for a whole walk."""

    machine: Machine
    timeout: float | None
    pass_unconverged: bool
    answered_whole: Callable[[str], bool] | None
    map_items: dict[str, Any]


class Frame(Struct, frozen=True, kw_only=True):
    rules: Rules
    prefix: str = ""
    names: ChainMap[str, Any]
    memories: dict[str, dict[str, Conversation]]
    """By scope, then by agent."""
    ledgers: dict[str, Ledger] = {}
    model: str | None = None
    timeout: float | None = None
    copy: tuple[str, ...] = ()
    items: tuple[Any, ...] = ()
    redone: str = ""
    """Ends the keys in a branch that is done again, so that they differ from the lost ones."""

    def inside(self, block: str, path: str, /, **names: Any) -> Frame:
        """The frame of a sequence at `path` in a block, with a memory scope of its own."""
        memories = {**self.memories, block: {}}
        return replace(
            self, prefix=f"{path}/", names=self.names.new_child(names), memories=memories
        )

    def with_ledger(self, block: str) -> Frame:
        ledger = Ledger(self.names.maps[0].setdefault(block, {}))
        return replace(self, ledgers={**self.ledgers, block: ledger})

    def key(self, path: str, attempt: int) -> str:
        return f"{path}@{attempt}{self.redone}"

    def holds(self, condition: Condition) -> bool:
        try:
            return condition.holds(self.names)
        except ConditionFailed as failure:
            raise NodeFailed("condition", f"`{condition.source}`: {failure}") from None

    def read(self, path: str, addresses: Iterable[Address]) -> Steps[list[Any]]:
        """The values at `addresses`: None where absent, and a failed node's ending for its id."""
        values, diff = [], None
        for address in addresses:
            if address.path[0] != "diff":
                values.append(value_at(address, self.names))
                continue
            if diff is None:
                diff = yield from self.perform(
                    f"{path}:diff", lambda key: DiffVisit(key=key, path=path, copy=self.copy)
                )
            values.append(diff)
        return values

    def need(self, path: str, *values: Value) -> Steps[list[Any]]:
        """What these addresses, expressions, lists and mappings give. None may be absent."""
        names = yield from self._names_for(path, values)
        return [computed(value, names) for value in values]

    def arguments(
        self, path: str, args: dict[str, Value], defaults: frozenset[str]
    ) -> Steps[dict[str, Any]]:
        """As `need`, but one of `defaults` is left out if it is absent without a failure."""
        names = yield from self._names_for(path, args.values())
        return {
            name: computed(value, names)
            for name, value in args.items()
            if not (name in defaults and is_absent(value, names) and not failed_on(value, names))
        }

    def _names_for(self, path: str, values: Iterable[Value]) -> Steps[Mapping[str, Any]]:
        diffs = [at for value in values for at in addresses_in(value) if at.path[0] == "diff"]
        if not diffs:
            return self.names
        [diff] = yield from self.read(path, diffs[:1])
        return self.names.new_child({"diff": diff})

    def perform(
        self,
        name: str,
        visit: Callable[[str], Visit],
        *,
        retry: int = 0,
        instead: Callable[[Failed], Ok | None] = lambda _: None,
    ) -> Steps[Any]:
        """The value of `visit(key)`, tried again as `retry` allows, and afresh after a resume.

        `instead` may turn a failure into an answer.
        """
        attempt, retries_left, continues = 0, retry, None
        while True:
            attempt += 1
            key = self.key(name, attempt)
            outcome = yield replace(visit(key), continues=continues) if continues else visit(key)
            continues = (continues or key) if _is_unknown(outcome) else None
            if isinstance(outcome, Failed):
                outcome = instead(outcome) or outcome
            match outcome:
                case Ok():
                    return outcome.value
                case Forgotten():
                    yield SetAside(key)
                    retries_left = retry
                case Failed("unavailable" | "timeout" | "schema", final=False) if retries_left:
                    retries_left -= 1
                case _:
                    raise NodeFailed(outcome.kind, outcome.message, key)


def _is_unknown(fed: Ok | Failed | Forgotten) -> bool:
    """Whether the attempt may have taken effect. Journals of format 1 say so only in words."""
    outcome = fed.outcome if isinstance(fed, Forgotten) else fed
    return isinstance(outcome, Failed) and (
        outcome.unfinished
        or outcome.kind == "timeout"
        or outcome.message.endswith("It may have taken effect.")
    )
