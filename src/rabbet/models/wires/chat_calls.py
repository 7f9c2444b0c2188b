"""Assembling tool calls from the fragments that a Chat Completions server streams.

Some servers leave out, blank or reuse the indexes and ids that should say which call a fragment
belongs to, so this also goes by the names and the arguments.
"""

from __future__ import annotations

from collections.abc import Sequence

from rabbet.models.codec import is_object
from rabbet.models.model import ToolSpec
from rabbet.models.pieces import Pieces
from rabbet.models.wires.reader import Json, field_text

_CALL_FIELDS = frozenset(("index", "id", "type", "function"))
_FUNCTION_FIELDS = frozenset(("name", "arguments"))


class PartialCall:
    """A tool call whose fragments are still arriving."""

    __slots__ = ("follows", "id", "name", "opaque", "pieces", "shown")

    def __init__(self, follows: PartialCall | None = None) -> None:
        self.id = ""
        self.name = ""
        self.pieces: list[str] = []
        self.shown = 0
        """How many of the pieces a partial stream has been given."""
        self.opaque: Json = {}
        """Fields that we do not know, such as a signature. They go back as they came."""
        self.follows = follows
        """The finished call whose index or id the server reused for this one."""

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def is_complete(self) -> bool:
        last = self.pieces[-1].rstrip() if self.pieces else ""
        return last.endswith("}") and is_object(self.arguments)

    def is_repeat(self) -> bool:
        """Whether this only repeats the call before it, as some servers do in their last chunk."""
        before = self.follows
        if before is None or before.name != self.name:
            return False
        if self.id and self.id == before.id:
            return self.arguments in ("", before.arguments)
        return not self.pieces and before.arguments != "{}"


class CallAssembler:
    __slots__ = ("_by_id", "_by_index", "_calls", "_latest", "_tools")

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools = tools
        self._calls: list[PartialCall] = []
        self._by_index: dict[str, PartialCall] = {}
        self._by_id: dict[str, PartialCall] = {}
        self._latest: PartialCall | None = None

    def add(self, fragments: list[Json], *, is_whole: bool) -> None:
        for fragment in fragments:
            function = fragment.get("function") or {}
            index, id = field_text(fragment.get("index")), field_text(fragment.get("id"))
            id = id if id.strip() else ""
            name = field_text(function.get("name"))
            arguments = field_text(function.get("arguments"))
            call = self._start() if is_whole else self._find(index, id, name, arguments)
            if name != call.name:
                call.name += name
            if arguments:
                call.pieces.append(arguments)
            if id:
                call.id = call.id or id
                self._by_id[id] = call
            self._by_index[index] = self._latest = call
            if not (fragment.keys() <= _CALL_FIELDS and function.keys() <= _FUNCTION_FIELDS):
                call.opaque |= _unknown(fragment, _CALL_FIELDS)
                if inner := _unknown(function, _FUNCTION_FIELDS):
                    call.opaque["function"] = call.opaque.get("function", {}) | inner

    def show(self, partial: Pieces) -> None:
        for position, call in enumerate(self._calls):
            if call.follows or not call.name:
                return  # It may yet be dropped, so its position and the later ones are not known.
            partial.add_arguments(position, call.name, "".join(call.pieces[call.shown :]))
            call.shown = len(call.pieces)

    def finished(self) -> list[PartialCall]:
        calls = []
        for call in self._calls:
            if call.follows and call.is_repeat():
                call.follows.opaque |= call.opaque
            elif call.name or call.pieces:
                calls.append(call)
        return calls

    def _start(self, follows: PartialCall | None = None) -> PartialCall:
        self._calls.append(PartialCall(follows))
        return self._calls[-1]

    def _find(self, index: str, id: str, name: str, arguments: str) -> PartialCall:
        call = self._by_index.get(index) if index else self._latest
        if call is None:
            return (None if name else self._by_id.get(id)) or self._start()
        if id and call.id and id != call.id:
            if id in self._by_id:
                call = self._by_id[id]
            elif name or call.is_complete():
                return self._start()
            # Otherwise the server gives every fragment an id of its own.
        if not (name and call.name):
            return call
        if name != call.name:
            return call if self._continues_name(call, name) else self._start()
        # The same name again: either it is on every fragment, or this is another call.
        if arguments.lstrip()[:1] in ("", "{") and call.is_complete():
            return self._start(follows=call)
        return call if index or id or arguments or call.pieces else self._start()

    def _continues_name(self, call: PartialCall, name: str) -> bool:
        longer = call.name + name
        return not call.pieces and any(tool.name.startswith(longer) for tool in self._tools)


def _unknown(fields: Json, known: frozenset[str]) -> Json:
    return {name: value for name, value in fields.items() if name not in known and value}
