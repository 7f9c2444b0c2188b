"""Remembers the types of one flow as they are worked out, and settles those that are circular."""

from collections.abc import Callable

from rabbet.flow.check.types import UNKNOWN, TypeCache
from rabbet.flow.conditions.kinds import MIXED, NOTHING
from rabbet.flow.read import limits
from rabbet.flow.read.parsed import ParsedNode
from rabbet.values.types import ValueType

_LONGEST_CHAIN = 2 * limits.MAX_BLOCKS
"""How many types may be waiting for one another at once. It keeps the stack from overflowing."""
_DEEPEST = limits.MAX_YAML_DEPTH
_MOST_ROUNDS = 8
"""A type that depends on itself, and still grows after this many rounds, has no one type."""

_Key = tuple[str, ParsedNode]


class TypeMemo:
    """Holds each type under its node and what it is the type of, such as `output` or `carry`.

    Args:
        cache: Compares the types.
        is_saved: Whether the flow comes from a snapshot, and so is not held to the limits.
        settles: Whether the flow computes values, which may then depend on themselves.
    """

    def __init__(self, cache: TypeCache, *, is_saved: bool, settles: bool) -> None:
        self._cache = cache
        self._is_saved = is_saved
        self._settles = settles
        self.known: dict[_Key, ValueType] = {}
        self._assumed: dict[_Key, ValueType] = {}
        self._unsettled: dict[_Key, bool] = {}
        """The types that are being settled, and whether each has been asked for meanwhile."""
        self._waiting = 0
        self._too_deep = False

    def get(
        self, what: str, node: ParsedNode, work: Callable[[ParsedNode], ValueType]
    ) -> ValueType:
        if type := self.known.get((what, node)):
            return type
        if (what, node) in self._unsettled:
            self._unsettled[what, node] = True
            return self._assumed.get((what, node), NOTHING)
        may_recur = what in ("carry", "gathered", "item") or (what, node.kind) == (
            "output",
            "value",
        )
        is_limited = not self._is_saved
        if self._waiting < _LONGEST_CHAIN or not is_limited:
            self._waiting += 1
            type = self._settled((what, node), work) if self._settles and may_recur else work(node)
            self._waiting -= 1
        if type is None or (self._cache.of(type).depth > _DEEPEST and is_limited):
            type = self._refuse(node)
        self.known[what, node] = type
        return type

    def _settled(self, key: _Key, work: Callable[[ParsedNode], ValueType]) -> ValueType:
        """Work out a type that may depend on itself.

        It is first assumed to have no values, and then worked out again from each result, until
        that no longer changes. What was remembered under a wrong assumption is forgotten.
        """
        remembered, rounds = len(self.known), 0
        while True:
            self._unsettled[key] = False
            type, assumed = work(key[1]), self._assumed.get(key, NOTHING)
            if not self._unsettled.pop(key):
                return type
            # After a mistake the assumption stands, so that checking against it finds the mistake.
            if assumed is MIXED or self._cache.of(type).unknown:
                return assumed
            if self._cache.of(type).bare is self._cache.of(assumed).bare:
                return type
            rounds += 1
            self._assumed[key] = type if rounds < _MOST_ROUNDS else MIXED
            while len(self.known) > remembered:
                self.known.popitem()

    def _refuse(self, node: ParsedNode) -> ValueType:
        if not self._too_deep:
            message = "this node's output is built from too many others; flatten the flow"
            node.keys.fault("too-large", node.kind_key, message)
        self._too_deep = True
        return UNKNOWN
