"""Reading a typed answer while its JSON is still being written."""

from typing import Any

from rabbet.agent.result import PartialChunk
from rabbet.models.model import Arguments
from rabbet.tools import SubmitTool


class PartialAnswer:
    """One reply's."""

    def __init__(self, collector: SubmitTool) -> None:
        self._collector = collector
        self._index: int | None = None
        self._pieces: list[str] = []
        self._length = self._read_at = 0
        self._value: Any = None

    def add(self, piece: Arguments) -> PartialChunk | None:
        """Gives the answer so far, if it has grown."""
        if piece.name != self._collector.tool.name:
            return None
        if piece.index != self._index:
            self._index, self._pieces, self._length, self._read_at = piece.index, [], 0, 0
        self._pieces.append(piece.text)
        self._length += len(piece.text)
        # Reading a long answer again at every token would take time in the square of its length.
        if self._length < self._read_at * 1.01:
            return None
        self._read_at = self._length
        return self.read("".join(self._pieces))

    def read(self, text: str) -> PartialChunk | None:
        from pydantic_core import from_json

        try:
            args = from_json(text, allow_partial="trailing-strings", allow_inf_nan=False)
        except (ValueError, TypeError):
            return None
        value = self._collector.unwrapped(args) if isinstance(args, dict) and args else None
        if value is None or value == self._value:
            return None
        self._value = value
        return PartialChunk(value)
