"""Which call a streamed fragment belongs to, where indexes and ids are missing, blank or reused."""

from __future__ import annotations

from collections.abc import Sequence

from rabbet.models.codec import is_object
from rabbet.models.model import ToolSpec
from rabbet.models.wires.reader import Json, as_text

_CALL_FIELDS = frozenset(("index", "id", "type", "function"))
_FUNCTION_FIELDS = frozenset(("name", "arguments"))


class Draft:
    """A call so far."""

    __slots__ = ("follows", "id", "name", "opaque", "pieces")

    def __init__(self, follows: Draft | None = None) -> None:
        self.id = ""
        self.name = ""
        self.pieces: list[str] = []
        self.opaque: Json = {}
        """Fields that we do not know, such as a signature. They go back as they came."""
        self.follows = follows
        """The finished call whose index and id this one came under."""

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def is_complete(self) -> bool:
        last = self.pieces[-1].rstrip() if self.pieces else ""
        return last.endswith("}") and is_object(self.arguments)

    def is_echo(self) -> bool:
        """Whether it only says again, in a closing chunk, what the call before it said."""
        before = self.follows
        if before is None or before.name != self.name:
            return False
        if self.id and self.id == before.id:
            return self.arguments in ("", before.arguments)
        return not self.pieces and before.arguments != "{}"


class CallAssembler:
    __slots__ = ("_by_id", "_by_index", "_drafts", "_latest", "_tools")

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools = tools
        self._drafts: list[Draft] = []
        self._by_index: dict[str, Draft] = {}
        self._by_id: dict[str, Draft] = {}
        self._latest: Draft | None = None

    def add(self, fragments: list[Json], *, is_whole: bool) -> None:
        for fragment in fragments:
            function = fragment.get("function") or {}
            index, id = as_text(fragment.get("index")), as_text(fragment.get("id"))
            id = id if id.strip() else ""
            name, arguments = as_text(function.get("name")), as_text(function.get("arguments"))
            draft = self._start() if is_whole else self._find(index, id, name, arguments)
            if name != draft.name:
                draft.name += name
            if arguments:
                draft.pieces.append(arguments)
            if id:
                draft.id = draft.id or id
                self._by_id[id] = draft
            self._by_index[index] = self._latest = draft
            if not (fragment.keys() <= _CALL_FIELDS and function.keys() <= _FUNCTION_FIELDS):
                draft.opaque |= _unknown(fragment, _CALL_FIELDS)
                if inner := _unknown(function, _FUNCTION_FIELDS):
                    draft.opaque["function"] = draft.opaque.get("function", {}) | inner

    def finished(self) -> list[Draft]:
        calls = []
        for draft in self._drafts:
            if draft.follows and draft.is_echo():
                draft.follows.opaque |= draft.opaque
            elif draft.name or draft.pieces:
                calls.append(draft)
        return calls

    def _start(self, follows: Draft | None = None) -> Draft:
        self._drafts.append(Draft(follows))
        return self._drafts[-1]

    def _find(self, index: str, id: str, name: str, arguments: str) -> Draft:
        draft = self._by_index.get(index) if index else self._latest
        if draft is None:
            return (None if name else self._by_id.get(id)) or self._start()
        if id and draft.id and id != draft.id:
            if id in self._by_id:
                draft = self._by_id[id]
            elif name or draft.is_complete():
                return self._start()
            # Otherwise the server gives every fragment an id of its own.
        if not (name and draft.name):
            return draft
        if name != draft.name:
            return draft if self._goes_on_naming(draft, name) else self._start()
        # The same name again: either it is on every fragment, or this is another call.
        if arguments.lstrip()[:1] in ("", "{") and draft.is_complete():
            return self._start(follows=draft)
        return draft if index or id or arguments or draft.pieces else self._start()

    def _goes_on_naming(self, draft: Draft, name: str) -> bool:
        longer = draft.name + name
        return not draft.pieces and any(tool.name.startswith(longer) for tool in self._tools)


def _unknown(fields: Json, known: frozenset[str]) -> Json:
    return {name: value for name, value in fields.items() if name not in known and value}
