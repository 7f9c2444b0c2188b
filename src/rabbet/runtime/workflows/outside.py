"""Finding the objects that a workflow's code can reach and did not make, and their names."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from rabbet.runtime.user_files import is_users, names_in

_DEEPEST = 3
"""How many attributes or keys may stand between a variable and the object."""
_MOST_ITEMS = 1000
_SCALARS = (str, bytes, int, float, type(None))


def outside_names(main: object) -> dict[int, tuple[object, str]]:
    """By their ids, with each object kept so that its id stays its own. A list's items get none."""
    names: dict[int, tuple[object, str]] = {}
    words: dict[str, None] = {}
    read: set[int] = set()
    variables: list[tuple[str, object]] = [("", main)]
    while True:  # A function that is found may name more variables and attributes.
        level = list(variables)
        functions: list[FunctionType] = []
        for _ in range(_DEEPEST + 1):
            level = list({id(v): (n, v) for n, v in reversed(level)}.values())[::-1]
            level = [(name, value) for name, value in level if not isinstance(value, _SCALARS)]
            for name, value in level:
                if name:
                    names.setdefault(id(value), (value, name))
                functions += (each for each in _functions_of(value) if id(each) not in read)
            level = [inner for name, value in level for inner in _inside(name, value, words)]
        if not functions:
            return names
        for function in functions:
            if id(function) not in read:
                read.add(id(function))
                own = list(names_in(function.__code__))
                words |= dict.fromkeys(own)
                variables += _variables_of(function, own)


def _functions_of(value: Any) -> list[FunctionType]:
    """Itself, what it wraps, and its methods."""
    found = [value]
    with suppress(TypeError):  # It has no attributes.
        found += (vars(value).get(name) for name in ("__wrapped__", "_function", "function"))
    for cls in (value if isinstance(value, type) else type(value)).__mro__[:-1]:
        found += list(vars(cls).values())
    functions = (each for each in found if type(each) is FunctionType)
    return [each for each in functions if is_users(each.__code__.co_filename)]


def _variables_of(function: FunctionType, words: list[str]) -> Iterator[tuple[str, object]]:
    yield from (
        (word, function.__globals__[word]) for word in words if word in function.__globals__
    )
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield name, cell
        with suppress(ValueError):  # It has no value yet.
            yield name, cell.cell_contents


def _inside(name: str, holder: Any, words: dict[str, None]) -> Iterator[tuple[str, object]]:
    if type(holder) is dict:
        for key, item in itertools.islice(list(holder.items()), _MOST_ITEMS):
            yield (f"{name}[{key!r}]" if name and isinstance(key, _SCALARS) else ""), item
    elif type(holder) in (list, tuple):
        yield from (("", item) for item in holder[:_MOST_ITEMS])
    elif type(holder) is not ModuleType or is_users(vars(holder).get("__file__") or "<frozen"):
        with suppress(TypeError):
            used = [(word, item) for word, item in list(vars(holder).items()) if word in words]
            yield from ((name and f"{name}.{word}", item) for word, item in used)
