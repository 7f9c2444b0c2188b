"""The built-in tools that change files: `write` and `edit`."""

import os
import re
import secrets
import shutil
from pathlib import Path
from typing import Any

from rabbet.tools.builtin.paths import as_tool_errors, require_file, resolve_writable
from rabbet.tools.decorator import tool
from rabbet.tools.tool import Context, ToolError

MAX_EDIT_BYTES = 32 * 2**20
_LINE_END = re.compile(r"\r\n|(?<!\r)\n")


@tool(idempotent=True)
def write(context: Context[Any], path: str, content: str) -> str:
    """Write a whole file, replacing it if it exists and making its folders if they do not.

    Args:
        path: The file, relative to the working tree.
        content: All of its text.
    """
    if path.endswith("/"):
        raise ToolError(f"{path} is a folder. Name a file: its folders are made for it.")
    with as_tool_errors(path):
        real, data = resolve_writable(context.tree, path), content.encode()
        if real.exists():
            require_file(real, path)
        real.parent.mkdir(parents=True, exist_ok=True)
        _replace(real, data)
    return f"Wrote {len(data)} bytes to {path}."


@tool
def edit(context: Context[Any], path: str, old_text: str, new_text: str) -> str:
    """Replace one passage of a file.

    Args:
        path: The file, relative to the working tree.
        old_text: The passage exactly as it is, spaces included. It must occur only once.
        new_text: What takes its place.
    """
    with as_tool_errors(path):
        real = resolve_writable(context.tree, path)
        require_file(real, path)
        if real.stat().st_size > MAX_EDIT_BYTES:
            raise ToolError(f"{path} is over {MAX_EDIT_BYTES:,} bytes. Change it with a command.")
        text = real.read_bytes().decode(errors="surrogateescape")  # This keeps non-UTF-8 bytes.
        start, end = _only_match(text, old_text, path)
        nearest = _LINE_END.search(text, start) or _LINE_END.search(text)
        new_text = _LINE_END.sub(nearest[0] if nearest else "\n", new_text)
        _replace(real, (text[:start] + new_text + text[end:]).encode(errors="surrogateescape"))
    line = text.count("\n", 0, start) + 1
    return f"Edited {path} at line {line}."


write.exclusive = edit.exclusive = True


def _only_match(text: str, passage: str, path: str) -> tuple[int, int]:
    if not passage:
        raise ToolError("`old_text` is empty. Quote the passage to replace, or use `write`.")
    pattern = re.compile(f"(?:{_LINE_END.pattern})".join(map(re.escape, _LINE_END.split(passage))))
    match = pattern.search(text)
    if not match:
        raise ToolError(
            f"`old_text` is not in {path}. Read the file, and copy the passage exactly."
        )
    if pattern.search(text, match.start() + 1):
        raise ToolError(f"`old_text` is in {path} more than once. Add the lines around it.")
    return match.span()


def _replace(file: Path, data: bytes) -> None:
    """Write a file atomically: a reader, even after a crash, finds all the old data or the new."""
    temporary = file.with_name(f".rabbet-{secrets.token_hex(6)}")
    try:
        with temporary.open("xb") as out:
            if file.exists():
                file.open("ab").close()  # A rename alone would overrule a read-only file.
                shutil.copymode(file, temporary)
            out.write(data)
            out.flush()
            os.fsync(out.fileno())
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)
