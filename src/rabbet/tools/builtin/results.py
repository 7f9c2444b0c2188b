"""Keeping a result to a size that a model can take in."""

from collections.abc import Sequence

from rabbet.tools.tool import ToolError

MAX_BYTES = 50_000


def at_least_one(parameter: str, value: int) -> None:
    if value < 1:
        raise ToolError(f"`{parameter}` is {value}. Give 1 or more, or leave it out.")


def listing(lines: Sequence[str], limit: int, cure: str) -> str:
    """As many lines as `limit` and the size allow, with `cure` as a note if some are left out."""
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
