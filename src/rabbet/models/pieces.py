"""Showing a reply's reasoning and arguments while they are written, for a `partial` request.

Whatever could not be shown on the way is shown before the reply, so the pieces add up to it.
"""

from collections import defaultdict
from collections.abc import Container

from rabbet.models.codec import well_formed
from rabbet.models.messages import AssistantMessage
from rabbet.models.model import Arguments, Reasoning, Text
from rabbet.models.reasoning import PARAGRAPH

Piece = Reasoning | Text | Arguments


class _Growing:
    """A text that arrives in parts."""

    def __init__(self) -> None:
        self.shown: list[str] = []
        self._held = ""

    def add(self, text: str) -> str:
        """Return what can be shown now. Leading blanks and half of a surrogate pair must wait."""
        text, self._held = self._held + text, ""
        if not self.shown and text.isspace():
            text, self._held = "", text
        elif "\ud800" <= text[-1:] <= "\udbff":
            text, self._held = text[:-1], text[-1]
        if text := well_formed(text):
            self.shown.append(text)
        return text

    def rest_of(self, whole: str) -> str:
        shown = "".join(self.shown)
        return whole[len(shown) :] if whole.startswith(shown) else ""


class Pieces:
    """The pieces of one reply. The calls of the tools in `held` are shown only once whole."""

    def __init__(self, held: Container[str] = ()) -> None:
        self._held = held
        self._reasoning = _Growing()
        self._paragraph: object = None
        self._calls: defaultdict[int, _Growing] = defaultdict(_Growing)
        self._new_reasoning: list[Piece] = []
        self._new_arguments: list[Piece] = []

    def add_reasoning(self, text: str, paragraph: object = None) -> None:
        """A new paragraph starts when `paragraph` is not what it was for the last text."""
        if not text:
            return
        if self._reasoning.shown and paragraph != self._paragraph:
            text = PARAGRAPH + text
        self._paragraph = paragraph
        if text := self._reasoning.add(text):
            self._new_reasoning.append(Reasoning(text))

    def add_arguments(self, index: int, name: str, text: str) -> None:
        if name and name not in self._held and (text := self._calls[index].add(text)):
            self._new_arguments.append(Arguments(index, well_formed(name), text))

    def take(self, text: str) -> list[Piece]:
        """The pieces that are new, around the text that came with them."""
        pieces = self._new_reasoning + ([Text(text)] if text else []) + self._new_arguments
        self._new_reasoning, self._new_arguments = [], []
        return pieces

    def rest_of(self, message: AssistantMessage, text: str = "") -> list[Piece]:
        """All of the finished reply's reasoning and arguments that has not been shown."""
        if reasoning := self._reasoning.rest_of(message.reasoning):
            self._new_reasoning.append(Reasoning(reasoning))
        for index, call in enumerate(message.calls):
            if arguments := self._calls[index].rest_of(call.arguments):
                self._new_arguments.append(Arguments(index, call.name, arguments))
        return self.take(text)
