"""A YAML value that remembers where it stands."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct


class Written(Struct, eq=False):
    value: Any
    """A scalar, a list of `Written`, or a dict of them by the key's text."""
    line: int
    column: int
    style: str = ""
    """A scalar's quote or block indicator."""
    keys: dict[str, Written] = {}
    size: int = 1
    depth: int = 0
    """Both as if aliases were written out."""

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def entry(self, key: str) -> Written:
        """Where to point for a key's value: at a scalar itself, else at the key above it."""
        item: Written = self.value[key]
        return self.keys[key] if isinstance(item.value, dict | list | None) else item

    def inside(self, path: Iterable[Any]) -> Written:
        """Where to point for a path of keys and indexes."""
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
