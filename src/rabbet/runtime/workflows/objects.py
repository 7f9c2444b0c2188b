"""Telling apart the objects that a step works on: a method's `self`, or what a closure holds.

`path.read_text` on two paths is two different calls. But an object's state may be changed by the
steps themselves, which a replay does not run, so it cannot simply count as an argument.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from rabbet.runtime.user_files import RABBET
from rabbet.runtime.workflows.guard import workflow_frames
from rabbet.values import as_json

_DEEPEST_NAME = 3
_SCALARS = (str, int, float, bool)


class Objects:
    """What one walk has learnt of them."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[object, object]] = {}

    def describe(self, value: object) -> object:
        """JSON data that is the same on a replay, or None if nothing tells the object apart.

        A value that cannot change is its data. An object from outside the workflow is its name.
        One that the workflow made is its state when a step first got it.
        """
        if value is None or isinstance(value, ModuleType) or asyncio.isfuture(value):
            return None
        if isinstance(value, type):
            return value.__name__
        if type(value).__hash__ not in (None, object.__hash__) and (data := data_or_none(value)):
            return data
        if id(value) not in self._seen:
            self._seen[id(value)] = value, _name_of(value) or _state_of(value, _DEEPEST_NAME)
        return self._seen[id(value)][1]


def data_or_none(value: object) -> object:
    with suppress(ValueError):
        return as_json(value)
    return None


def _state_of(value: object, depth: int) -> object:
    """Private attributes count only if there are no others, since they often hold caches."""
    if (data := data_or_none(value)) is not None or not depth or callable(value):
        return data
    slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    attributes = slots | getattr(value, "__dict__", {})
    public = {name: each for name, each in attributes.items() if not name.startswith("_")}
    state = {
        name: each if isinstance(each, _SCALARS) else _name_of(each) or _state_of(each, depth - 1)
        for name, each in (public or attributes).items()
    }
    return data_or_none({name: each for name, each in state.items() if each is not None}) or None


def _name_of(value: object) -> str | None:
    """How the running code can reach the object from a global, such as `services.ledger`."""
    frames = [f for f in workflow_frames() if not f.f_code.co_filename.startswith(RABBET)]
    words = dict.fromkeys(word for frame in frames for word in frame.f_code.co_names)
    level = [(w, f.f_globals[w]) for f in frames for w in f.f_code.co_names if w in f.f_globals]
    own = {name for frame in frames for name in frame.f_code.co_cellvars}
    for frame in frames:  # A workflow that is defined in a function uses that one's variables.
        outer = (name for name in frame.f_code.co_freevars if name not in own)
        level += ((name, frame.f_locals.get(name)) for name in outer)
    for _ in range(_DEEPEST_NAME):
        if name := next((name for name, each in level if each is value), None):
            return name
        level = [inner for name, each in level for inner in _inside(name, each, words)]
    return None


def _inside(name: str, holder: Any, words: dict[str, None]) -> Iterator[tuple[str, object]]:
    if isinstance(holder, dict):
        keys = (key for key in list(holder) if isinstance(key, _SCALARS))
        yield from ((f"{name}[{key!r}]", holder.get(key)) for key in keys)
    elif attributes := getattr(holder, "__dict__", None):
        yield from ((f"{name}.{word}", attributes[word]) for word in words if word in attributes)
