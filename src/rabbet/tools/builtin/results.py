"""Limiting the size of the built-in tools' results, so that they fit in a model's context."""

from collections.abc import Sequence

from rabbet.tools.tool import ToolError

MAX_BYTES = 50_000


def require_positive(parameter: str, value: int) -> None:
    if value < 1:
        raise ToolError(f"`{parameter}` is {value}. Give 1 or more, or leave it out.")


def truncated_lines(lines: Sequence[str], limit: int, cure: str) -> str:
    """Join as many lines as `limit` and `MAX_BYTES` allow. A note gives `cure` if some are cut."""
    shown: list[str] = []
    size = 0
    for line in lines[:limit]:
        encoded = line.encode(errors="replace")  # A file's name need not be UTF-8.
        size += len(encoded) + 1
        if size > MAX_BYTES:
            break
        shown.append(encoded.decode())
    if len(shown) < len(lines):
        shown.append(f"[Cut after {len(shown)} lines. {cure}]")
    return "\n".join(shown)
