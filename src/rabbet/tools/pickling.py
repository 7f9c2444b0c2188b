"""Finding the name under which another process can import a tool, as pickle does for a function."""

import importlib
import inspect
import sys
from typing import Any

from rabbet.tools.wrappers import layers_of


def address_of(tool: Any) -> tuple[str, str, int] | None:
    """A module, a name in it, and how many decorators around the tool that name's value has."""
    if (module := sys.modules.get(tool.__module__)) is None:
        return None
    variables = [name for name, value in list(vars(module).items()) if value is tool]
    for name in (getattr(tool, "__qualname__", ""), *variables):
        for depth, layer in enumerate(_layers(module, name)):
            if layer is tool:
                return module.__name__, name, depth
    return None


def tool_at(module: str, name: str, depth: int) -> Any:
    if depth >= len(layers := _layers(importlib.import_module(module), name)):
        raise AttributeError(f"cannot unpickle a tool: the module {module} has no tool {name}")
    return layers[depth]


def _layers(found: Any, name: str) -> list[Any]:
    for part in name.split("."):
        if (found := inspect.getattr_static(found, part, None)) is None:
            return []
    return layers_of(found)
