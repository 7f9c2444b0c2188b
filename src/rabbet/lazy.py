"""Public names that are imported on first use, so that a program pays only for what it runs."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any


def lazy_names(package: str, homes: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """A package's `__getattr__`, from the names that each of its modules holds."""

    def find(name: str) -> Any:
        if name in homes:
            return import_module(f"{package}.{name}")
        for home, names in homes.items():
            if name in names:
                found = getattr(import_module(f"{package}.{home}"), name)
                setattr(import_module(package), name, found)  # So that its next use is quick.
                return found
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
