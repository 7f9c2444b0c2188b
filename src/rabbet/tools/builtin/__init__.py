"""The tools that come with Rabbet. Each works in its run's working tree."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rabbet.tools.builtin.reading import ls, read, reader
from rabbet.tools.builtin.searching import find, grep
from rabbet.tools.builtin.shell import bash
from rabbet.tools.builtin.writing import edit, write
from rabbet.tools.tool import Tool

__all__ = ["BUILTIN_NAMES", "bash", "builtin_tools", "edit", "find", "grep", "ls", "read", "write"]

_TOOLS: dict[str, Tool] = {each.name: each for each in (read, grep, find, ls, write, edit, bash)}
BUILTIN_NAMES = tuple(_TOOLS)


def builtin_tools(names: Iterable[str], *, readable: Sequence[Path] = ()) -> list[Tool]:
    """The built-in tools of these names. `read` may also enter the folders in `readable`."""
    tools = _TOOLS | {"read": reader(readable)} if readable else _TOOLS
    try:
        return [tools[name] for name in names]
    except KeyError as unknown:
        raise ValueError(f"{unknown} is no built-in tool: use {', '.join(_TOOLS)}") from None
