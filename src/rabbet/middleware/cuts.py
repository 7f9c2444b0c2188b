"""Where a stream of text can be cut without cutting a match of some regexes.

`re` cannot say whether a text ends in the beginning of a match, and the partial matches of the
`regex` package backtrack. So the regexes are made into an automaton, which reads each character
once. It ignores every condition that only rules a match out, so it errs towards waiting.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

States = frozenset[int]

_MOST_STATES = 2000
_MOST_COPIES = 64


@lru_cache(1024)
def _test_for(kind: Any, value: Any, flags: int) -> Callable[[str], object]:
    """For one character. A wide class is slow to compile, and a repeat has many copies of it."""
    one = _parser.SubPattern(_parser.State(), [(kind, value)])
    regex: re.Pattern[str] = _compiler.compile(one, flags)
    return regex.match


class Cuts:
    def __init__(self, regexes: Iterable[re.Pattern[str]]) -> None:
        self.behind = 1
        """The most characters before a match that a regex looks at."""
        self._tests: list[Callable[[str], object]] = [bool]
        self._next: list[set[int]] = [set()]
        """For each state, those that may follow. State 0 is before a match."""
        for regex in regexes:
            self._add_all(_parser.parse(regex.pattern, regex.flags), {0}, regex.flags)
        self.step = lru_cache(8192)(self._step)

    def _step(self, states: States, character: str) -> tuple[States, bool]:
        """The states after a character, and whether a match that began earlier may include it."""

        def after(states: Iterable[int]) -> States:
            following = set().union(*(self._next[state] for state in states))
            return frozenset(state for state in following if self._tests[state](character))

        going_on = after(states)
        return going_on | after([0]), bool(going_on)

    def _add_all(self, items: Any, before: set[int], flags: int) -> set[int]:
        """Add states for a part of a regex, to follow `before`. Gives those that it may end in."""
        for kind, value in items:
            before = self._add(kind, value, before, flags)
        return before

    def _add(self, kind: Any, value: Any, before: set[int], flags: int) -> set[int]:
        match kind.name:
            case "LITERAL" | "NOT_LITERAL" | "IN" | "ANY":
                value = tuple(value) if isinstance(value, list) else value
                return self._state(_test_for(kind, value, flags), before)
            case "SUBPATTERN":
                _, added, removed, items = value
                if added & (re.ASCII | re.UNICODE):
                    flags &= ~(re.ASCII | re.UNICODE).value
                return self._add_all(items, before, (flags | added) & ~removed)
            case "BRANCH":
                return set().union(*(self._add_all(items, before, flags) for items in value[1]))
            case "ATOMIC_GROUP":
                return self._add_all(value, before, flags)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return self._repeat(value, before, flags)
            case "AT":
                if value.name == "AT_END":  # `$` matches before a newline only if that is the last.
                    self._state("\n".__eq__, before)
                return before
            case "ASSERT" | "ASSERT_NOT" if value[0] > 0:  # The text that it reads is waited for.
                self._add_all(value[1], before, flags)
                return before
            case "ASSERT" | "ASSERT_NOT":
                self.behind += value[1].getwidth()[1]
                self._add_all(value[1], set(), flags)  # It may hold another that looks behind.
                if not re.search("ASSERT|AT_END", repr(value[1])):  # Nothing in it looks ahead.
                    return before
        anything = self._state(bool, before)  # A back-reference, say: wait for the stream's end.
        self._link(anything, anything)
        return before | anything

    def _repeat(self, value: Any, before: set[int], flags: int) -> set[int]:
        least, most, items = value
        ends = set(before) if least == 0 else set()
        for count in range(1, most + 1):
            if (most > _MOST_COPIES and count >= least) or len(self._tests) > _MOST_STATES:
                # Any number of further copies. `entry` is never entered: it collects their starts.
                entry = self._state(bool, set())
                last = self._add_all(items, entry, flags)
                self._link(self._next[min(entry)], before | last)
                return ends | (last - entry) | (before if entry <= last else set())
            before = self._add_all(items, before, flags)
            if count >= least:
                ends |= before
        return ends

    def _state(self, test: Callable[[str], object], before: set[int]) -> set[int]:
        self._tests.append(test)
        self._next.append(set())
        self._link(new := {len(self._tests) - 1}, before)
        return new

    def _link(self, states: set[int], before: set[int]) -> None:
        for each in before:
            self._next[each] |= states
