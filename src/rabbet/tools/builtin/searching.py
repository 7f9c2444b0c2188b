"""The built-in tools that search the working tree: `grep` and `find`."""

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rabbet.tools.builtin import matcher
from rabbet.tools.builtin.globs import Glob
from rabbet.tools.builtin.paths import as_tool_errors, is_git_name, require_file, resolve_inside
from rabbet.tools.builtin.results import MAX_BYTES, require_positive, truncated_lines
from rabbet.tools.decorator import tool
from rabbet.tools.threads import off_loop
from rabbet.tools.tool import Context, ToolError
from rabbet.workspace import run_program, unignored_files

SEARCH_SECONDS = 10.0


@tool(idempotent=True)
async def grep(
    call: Context[Any],
    pattern: str,
    path: str = ".",
    glob: str = "",
    ignore_case: bool = False,
    literal: bool = False,
    context: int = 0,
    limit: int = 200,
) -> str:
    """Search files for lines that match. Skips binary files and what git ignores.

    Args:
        pattern: A regular expression, as in Python.
        path: The folder or file to search, relative to the working tree.
        glob: Search only files that match it, such as `*.py` or `src/**/*.{ts,tsx}`.
        ignore_case: Take upper and lower case as the same.
        literal: Take the pattern as plain text.
        context: How many lines to show before and after each match.
        limit: The most lines to give.
    """
    require_positive("limit", limit)
    task = {
        "pattern": re.escape(pattern) if literal else pattern,
        "files": await _files(call.tree, path, glob),
        "ignore_case": ignore_case,
        "context": max(0, min(context, limit // 2)),
        "limit": limit,
        "size": MAX_BYTES,
    }
    found = await _match(task, call.tree)
    cure = "Narrow `pattern`, `path` or `glob`, or raise `limit`."
    result = truncated_lines(found["lines"], limit, cure) or "[No matches.]"
    if too_large := ", ".join(found["too_large"]):
        result += f"\n[Not searched, being over {matcher.MAX_FILE_BYTES:,} bytes: {too_large}]"
    return result


@tool(idempotent=True)
async def find(context: Context[Any], pattern: str, path: str = ".", limit: int = 1000) -> str:
    """Find files by name. Skips what git ignores.

    Args:
        pattern: A glob, such as `*.py` (at any depth) or `src/**/*.{ts,tsx}`.
        path: The folder to search, relative to the working tree.
        limit: The most files to give.
    """
    require_positive("limit", limit)
    files = await _files(context.tree, path, pattern)
    cure = f"There are {len(files)}: narrow `pattern` or `path`, or raise `limit`."
    return truncated_lines(files, limit, cure) or "[No files match.]"


async def _match(task: dict[str, Any], tree: Path) -> dict[str, list[str]]:
    argv = [sys.executable, "-I", "-S", "-W", "ignore", matcher.__file__]
    stdin = json.dumps(task).encode()
    ran = await run_program(argv, tree, SEARCH_SECONDS, stdin, keep=50 * MAX_BYTES)
    if ran.timed_out:
        cure = "Simplify the pattern (no repeat inside a repeat), or narrow `path` or `glob`."
        raise ToolError(f"The search was stopped after {SEARCH_SECONDS:g} s. {cure}")
    if ran.code:
        reason = ran.output.strip().rpartition("\n")[2]
        raise ToolError(f"The search failed: {reason}. Mend the pattern, or set `literal`.")
    found: dict[str, list[str]] = json.loads(ran.output)
    return found


async def _files(tree: Path, path: str, pattern: str) -> list[str]:
    """The regular files at or below `path` that match, relative to the tree."""
    with as_tool_errors(path):
        start = await off_loop(resolve_inside, tree, path)
        if start.is_dir():
            folder, names = start, await unignored_files(start)
        else:
            require_file(start, path)
            folder, names = start.parent, [start.name]
        return await off_loop(_select, tree.resolve(), folder, names, Glob(pattern or "*"))


def _select(tree: Path, folder: Path, names: list[str] | None, glob: Glob) -> list[str]:
    prefix = "".join(f"{part}/" for part in folder.relative_to(tree).parts)
    return sorted(
        prefix + name
        for name in (_walk(folder) if names is None else names)
        if (glob.matches(name) or glob.matches(prefix + name)) and _is_file_in(tree, prefix + name)
    )


def _walk(top: Path) -> Iterator[str]:
    for folder, inner, files in os.walk(top):
        inner[:] = [name for name in inner if not is_git_name(name)]
        here = Path(folder).relative_to(top)
        yield from (str(here / name) for name in files if not is_git_name(name))


def _is_file_in(tree: Path, name: str) -> bool:
    try:
        return (real := (tree / name).resolve(strict=True)).is_relative_to(tree) and real.is_file()
    except (OSError, RuntimeError):  # A loop of links raises `RuntimeError`.
        return False
