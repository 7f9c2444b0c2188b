"""The tools that come with Rabbet. Each works in its run's working tree."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rabbet.tools.builtin.reading import ls, make_read_tool, read
from rabbet.tools.builtin.searching import find, grep
from rabbet.tools.builtin.writing import edit, write
from rabbet.tools.tool import Tool

if TYPE_CHECKING:
    from rabbet.tools.builtin.shell import bash

__all__ = ["BUILTIN_NAMES", "bash", "builtin_tools", "edit", "find", "grep", "ls", "read", "write"]

_FILE_TOOLS: dict[str, Tool] = {each.name: each for each in (read, grep, find, ls, write, edit)}
BUILTIN_NAMES = (*_FILE_TOOLS, "bash")


def builtin_tools(names: Iterable[str], *, readable: Sequence[Path] = ()) -> list[Tool]:
    """Look up built-in tools by name. Raises `ValueError` for an unknown one.

    Args:
        names: Names from `BUILTIN_NAMES`.
        readable: Folders outside the working tree whose files `read` may also open.
    """
    tools = _FILE_TOOLS | {"read": make_read_tool(readable)} if readable else _FILE_TOOLS
    try:
        return [_bash() if name == "bash" else tools[name] for name in names]
    except KeyError as name:
        raise ValueError(f"{name} is no built-in tool: use {', '.join(BUILTIN_NAMES)}") from None


def _bash() -> Tool:
    # Imported on first use, since its `float` parameter needs pydantic, which is slow to import.
    from rabbet.tools.builtin.shell import bash

    return bash


def __getattr__(name: str) -> Tool:
    if name == "bash":
        return _bash()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
