"""The built-in tools that read files and folders: `read` and `ls`."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from rabbet.tools.builtin.paths import as_tool_errors, require_file, resolve_inside
from rabbet.tools.builtin.results import MAX_BYTES, require_positive, truncated_lines
from rabbet.tools.decorator import tool
from rabbet.tools.function import FunctionTool
from rabbet.tools.tool import Context, ToolError

MAX_LINES = 2000


def make_read_tool(readable: Sequence[Path] = ()) -> FunctionTool[..., str]:
    """Make a `read` tool that may also open files in these folders outside the working tree."""

    @tool(idempotent=True)
    def read(context: Context[Any], path: str, offset: int = 1, limit: int = MAX_LINES) -> str:
        """Read a text file. A long one is cut, and a note says how to read on.

        Args:
            path: The file, relative to the working tree.
            offset: The first line to read, counting from 1.
            limit: The most lines to read.
        """
        require_positive("limit", limit)
        if offset < 0:
            raise ToolError("`offset` counts lines from the start of the file: give 1 or more.")
        with as_tool_errors(path):
            real = resolve_inside(context.tree, path, readable)
            require_file(real, path)
            with real.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
                if "\0" in file.read(8000):
                    raise ToolError(f"{path} is binary, and `read` takes only UTF-8 text.")
                file.seek(0)
                return _page(file, max(offset, 1), min(limit, MAX_LINES))

    return read


read = make_read_tool()


@tool(idempotent=True)
def ls(context: Context[Any], path: str = ".", limit: int = 500) -> str:
    """List a folder, hidden entries included. Folders end in a slash.

    Args:
        path: The folder, relative to the working tree.
        limit: The most entries to list.
    """
    require_positive("limit", limit)
    with as_tool_errors(path):
        real = resolve_inside(context.tree, path)
        if real.is_file():
            raise ToolError(f"{path} is a file. Open it with `read`.")
        names = [entry.name + "/" * entry.is_dir() for entry in real.iterdir()]
    names.sort(key=lambda name: (name.casefold(), name))
    cure = f"There are {len(names)}: raise `limit`, or use `find` with a pattern."
    return truncated_lines(names, limit, cure) or "[The folder is empty.]"


def _page(file: TextIO, offset: int, limit: int) -> str:
    shown: list[str] = []
    size = 0
    for line in islice(_lines(file), offset - 1, None):
        size += len(line.encode())
        if len(shown) == limit or (shown and size > MAX_BYTES):
            following = offset + len(shown)
            note = f"[Cut after line {following - 1}. Read on with offset={following}.]"
            return "".join(shown) + note
        shown.append(line)
    if not shown and offset > 1:
        raise ToolError(f"The file has no line {offset}. Give a smaller `offset`.")
    return "".join(shown) or "[The file is empty.]"


def _lines(file: TextIO) -> Iterator[str]:
    """Yield the lines, cutting long ones as they are read, since one can be the whole file."""
    while line := file.readline(MAX_BYTES + 1):
        if len(encoded := line.encode()) <= MAX_BYTES:
            yield line.replace("\r\n", "\n")
            continue
        while line and not line.endswith("\n"):
            line = file.readline(MAX_BYTES)
        start = encoded[:MAX_BYTES].decode(errors="ignore")
        yield f"{start} [This line is cut. Search the rest of it with `grep`.]\n"
