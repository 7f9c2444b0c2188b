from typing import TypedDict

from rabbet import tool


class Count(TypedDict):
    count: int
    note: str


@tool
async def increment(count: int) -> Count:
    """Add one."""
    return {"count": count + 1, "note": f"The count went up from {count}."}


@tool(idempotent=True)
async def increment_idempotent(count: int) -> Count:
    """Add one."""
    return {"count": count + 1, "note": f"The count went up from {count}."}


@tool
async def next_page(count: int) -> Count:
    """Add one, and give 20 kB of text with it."""
    return {"count": count + 1, "note": f"{count:>20000}"}


@tool
async def identity(item: int) -> int:
    """Give the item back."""
    return item
