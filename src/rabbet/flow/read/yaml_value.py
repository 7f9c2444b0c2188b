"""A parsed YAML value that keeps its line and column, so that a fault can point at it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct


class Written(Struct, eq=False):
    """A YAML value, with the position at which it is written.

    Attributes:
        value: A scalar, a list of `Written`, or a dict of them by the key's text.
        line: Its line, counting from 1.
        column: Its column, counting from 1.
        style: A scalar's quote or block indicator, such as `"` or `|`.
        keys: A mapping's keys, each with its own position.
        size: Roughly its length in characters, as if aliases were written out.
        depth: How deep lists and mappings nest in it, as if aliases were written out.
    """

    value: Any
    line: int
    column: int
    style: str = ""
    keys: dict[str, Written] = {}
    size: int = 1
    depth: int = 0

    def plain(self) -> Any:
        """The value as ordinary Python data, without positions."""
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def entry(self, key: str) -> Written:
        """What a fault about a key's value points at: a scalar itself, and otherwise the key.

        Args:
            key: One of this mapping's keys.
        """
        item: Written = self.value[key]
        return self.keys[key] if isinstance(item.value, dict | list | None) else item

    def inside(self, path: Iterable[Any]) -> Written:
        """What a fault about a nested part points at.

        Args:
            path: The keys and indexes that lead to the part.
        """
        here = where = self
        for step in path:
            if isinstance(here.value, dict) and step in here.value:
                here, where = here.value[step], here.keys[step]
            elif isinstance(here.value, list) and isinstance(step, int):
                here = where = here.value[step]
        return where

    def mappings(self) -> Iterator[Written]:
        """Every mapping in it, at any depth."""
        waiting = [self]
        while waiting:
            here = waiting.pop()
            if isinstance(here.value, dict):
                yield here
                waiting += here.value.values()
            elif isinstance(here.value, list):
                waiting += here.value
