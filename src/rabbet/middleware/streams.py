"""Redacting text and JSON that come in pieces, with the same result however they are cut."""

import json
import re
from collections.abc import Sequence

from rabbet.middleware.cuts import Cuts, States
from rabbet.middleware.patterns import Pattern, replaced


class TextStream:
    """It holds back only what may still turn out to be part of a secret."""

    def __init__(self, patterns: Sequence[Pattern], cuts: Cuts) -> None:
        self._patterns = patterns
        self._cuts = cuts
        self._states: States = frozenset()
        self._behind = ""
        self._held: list[str] = []

    def add(self, piece: str) -> str:
        step, states, cut = self._cuts.step, self._states, None
        for at, character in enumerate(piece):
            states, goes_on = step(states, character)
            if not goes_on:
                cut = at if states else at + 1
        self._states = states
        self._held.append(piece)
        return "" if cut is None else self._release(keep=len(piece) - cut)

    def end(self) -> str:
        """The rest. Any further piece begins a new text."""
        rest = self._release(keep=0)
        self._states, self._behind = frozenset(), ""
        return rest

    def _release(self, keep: int) -> str:
        text = "".join([self._behind, *self._held])
        start, end = len(self._behind), len(text) - keep
        self._behind, self._held = text[max(end - self._cuts.behind, 0) : end], [text[end:]]
        return replaced(self._patterns, text, start, end)


_HIGH = r"\\u[dD][89abAB][0-9a-fA-F]{2}"
_ESCAPE = re.compile(rf'{_HIGH}\\u[dD][c-fC-F][0-9a-fA-F]{{2}}|\\u[0-9a-fA-F]{{4}}|\\["\\/bfnrt]')
_CUT_ESCAPE = re.compile(rf"(?:{_HIGH})?(?:\\(?:u[0-9a-fA-F]{{0,3}})?)?\Z")
_PLAIN = re.compile(r'[^"\\]+|\\')
_BARE = re.compile(r'[^"{}\[\]:,]+')


class JsonStream:
    """Each string is redacted as it reads without its escapes. A secret number becomes a string."""

    def __init__(self, patterns: Sequence[Pattern], cuts: Cuts) -> None:
        self._patterns = patterns
        self._string = TextStream(patterns, cuts)
        self._is_in_string = False
        self._cut_escape = ""
        self._bare: list[str] = []
        """The number, or whatever else stands outside quotes, that is being read."""

    def add(self, piece: str) -> str:
        text, self._cut_escape = self._cut_escape + piece, ""
        at, parts = 0, []
        while at < len(text):
            if text[at] == '"':
                parts += [self._rest(), '"']
                at, self._is_in_string = at + 1, not self._is_in_string
            elif not self._is_in_string:
                if bare := _BARE.match(text, at):
                    self._bare.append(bare[0])
                else:
                    parts += [self._rest(), text[at]]
                at = bare.end() if bare else at + 1
            elif _CUT_ESCAPE.match(text, at):
                self._cut_escape, at = text[at:], len(text)
            elif token := _ESCAPE.match(text, at) or _PLAIN.match(text, at):
                read = json.loads(f'"{token[0]}"') if token.re is _ESCAPE else token[0]
                parts.append(_escaped(self._string.add(read)))
                at = token.end()
        return "".join(parts)

    def end(self) -> str:
        return self._rest() + self._cut_escape

    def _rest(self) -> str:
        if self._is_in_string:
            return _escaped(self._string.end())
        bare, self._bare = "".join(self._bare), []
        if (word := bare.strip()) in ("", "true", "false", "null"):
            return bare
        redacted = replaced(self._patterns, word)
        return bare if redacted == word else f'"{_escaped(redacted)}"'


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()
