"""The keys of visits and turns, and the paths of visits. They are parsed here and nowhere else.

A path names a node and the iterations and items around it: `deliver#2/work[1]/code`. A key is a
path, `@` and the attempt: `deliver#2/work[1]/code@1`. An agent that a tool runs has its caller's
key, `>`, and the place of that call: `code@1>3.2` is in the second call of the third step. Facts
hold keys as this text, which is part of the stored format.

The path of a workflow's call is its name, a digest of its arguments and its count: `fetch.3fa2…#2`.
The paths of a program that runs inside another's visit begin with a prefix: `pay:1/fetch.3fa2…`.
"""

import re
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

Chore = Literal["diff", "open", "land"]
"""A visit that the walker adds by itself. Its path ends in `:` and this word."""

_COUNT = re.compile(r"#\d+|\[\d+\]|\.[0-9a-f]{12}\b")
_ITEM = re.compile(r"\[(\d+)\]")
_PREFIX = re.compile(r".*:\d[\d.+~_]*/")
_SEPARATOR = re.compile(r"[/#\[:]")
_PLACE = re.compile(r"(\d+)\.(\d+)(\+\d+)?")
_CHORES: tuple[Chore, ...] = ("diff", "open", "land")


class VisitPath(str):
    """Where a visit is in its flow."""

    @property
    def address(self) -> str:
        """The path without its iterations, items and digests, such as `deliver/work/code`."""
        return _COUNT.sub("", self)

    @property
    def iterations(self) -> list[str]:
        """The iteration of each loop that the path goes through."""
        return [count for count in _COUNT.findall(self) if count.startswith("#")]

    @property
    def enclosing(self) -> list[str]:
        """Each block, iteration, item and branch that the path is in, innermost first."""
        return [self[: cut.start()] for cut in _SEPARATOR.finditer(self)][::-1]

    @property
    def items(self) -> list[tuple[str, int]]:
        """Each map that the path goes through, with the item's number, outermost first."""
        return [(self[: found.start()], int(found[1])) for found in _ITEM.finditer(self)]

    @property
    def prefix(self) -> str:
        """The start that all the paths of its program share. The outermost program's is empty."""
        found = _PREFIX.match(self)
        return found[0] if found else ""

    @property
    def chore(self) -> Chore | None:
        return next((chore for chore in _CHORES if self.endswith(f":{chore}")), None)

    def is_within(self, outer: str) -> bool:
        """Whether this is the path `outer`, or a path inside it."""
        return self == outer or bool(self.startswith(outer) and _SEPARATOR.match(self, len(outer)))


class VisitKey(Struct, frozen=True):
    """Names one attempt at a visit, or an agent's turn inside one. `str()` gives its text."""

    path: VisitPath
    attempt: str = ""
    """Its number, and `~N` if the copy that it is in was lost and is being done again."""
    calls: tuple[str, ...] = ()
    """The places of the tool calls that lead to the turn, outermost first."""

    @classmethod
    def parse(cls, text: str) -> Self:
        visit, *calls = text.split(">")
        path, _, attempt = visit.partition("@")
        return cls(VisitPath(path), attempt, tuple(calls))

    def __str__(self) -> str:
        return ">".join((self.visit, *self.calls))

    @property
    def visit(self) -> str:
        """The key of the visit that this is, or is part of."""
        return f"{self.path}@{self.attempt}" if self.attempt else str(self.path)

    @property
    def caller(self) -> str | None:
        """The key of the turn or visit whose tool call runs this turn."""
        return str(replace(self, calls=self.calls[:-1])) if self.calls else None

    @property
    def called_by(self) -> tuple[int, int] | None:
        """The step and the call of the caller's turn that run this turn, counted from 1."""
        place = _PLACE.fullmatch(self.calls[-1]) if self.calls else None
        return (int(place[1]), int(place[2])) if place else None

    @property
    def prefix(self) -> str:
        """What the paths begin with, of a program that runs at this place."""
        return f"{self.path}:{'_'.join((self.attempt, *self.calls))}/"

    def in_call(self, *place: int) -> str:
        """The key inside one of this turn's or visit's tool calls."""
        return f"{self}>{'.'.join(map(str, place))}"

    def sibling(self, number: int) -> str:
        """The key of one of several turns that the same tool call runs, counted from 0."""
        return f"{self}+{number}" if number else str(self)

    def moved_to(self, visit: str) -> str:
        """The same place inside another visit."""
        return ">".join((visit, *self.calls))
