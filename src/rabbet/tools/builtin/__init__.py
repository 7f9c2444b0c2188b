"""The tools that come with Rabbet. Each works in its run's working tree."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rabbet.tools.builtin.reading import ls, read, reader
from rabbet.tools.builtin.searching import find, grep
from rabbet.tools.builtin.writing import edit, write
from rabbet.tools.tool import Tool

if TYPE_CHECKING:
    from rabbet.tools.builtin.shell import bash

__all__ = ["BUILTIN_NAMES", "bash", "builtin_tools", "edit", "find", "grep", "ls", "read", "write"]

_FILE_TOOLS: dict[str, Tool] = {each.name: each for each in (read, grep, find, ls, write, edit)}
BUILTIN_NAMES = (*_FILE_TOOLS, "bash")


def builtin_tools(names: Iterable[str], *, readable: Sequence[Path] = ()) -> list[Tool]:
    """The built-in tools of these names. `read` may also enter the folders in `readable`."""
    tools = _FILE_TOOLS | {"read": reader(readable)} if readable else _FILE_TOOLS
    try:
        return [_bash() if name == "bash" else tools[name] for name in names]
    except KeyError as name:
        raise ValueError(f"{name} is no built-in tool: use {', '.join(BUILTIN_NAMES)}") from None


def _bash() -> Tool:
    from rabbet.tools.builtin.shell import bash  # Late, since its `float` brings in pydantic.

    return bash


def __getattr__(name: str) -> Tool:
    if name == "bash":
        return _bash()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
